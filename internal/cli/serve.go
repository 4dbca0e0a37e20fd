package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/hex"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"os"
	"runtime/debug"
	"strconv"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/crypto/ssh"

	"flint.example/flint/internal/app"
	"flint.example/flint/internal/preview"
	"flint.example/flint/internal/problem"
	"flint.example/flint/internal/server"
	"flint.example/flint/internal/telemetry"
)

const (
	// drainTime is how long a stopping server lets running tool calls finish.
	drainTime = 10 * time.Second
	// serverGCPercent spends a little CPU to keep many waiting sessions in less memory.
	serverGCPercent = 25
	// hangUpTime is how long it then waits for its last answers to be read.
	hangUpTime = 2 * time.Second
)

func (p *program) serveCommand() *cobra.Command {
	return p.serverCommand(false, &cobra.Command{
		Use:   "serve",
		Short: "Serve agents and sessions over HTTP",
		Long: `Serve agents and sessions over HTTP, and go on with what an earlier server left unfinished.

It prints a link to the workbench, which the first time makes the administrator. A program needs a
key from flint key create, or the server's token: FLINT_TOKEN, or else one that is made and kept in
the data folder.
The project is the current folder unless --project names another. No sandbox can change it.`,
	})
}

func (p *program) devCommand() *cobra.Command {
	return p.serverCommand(true, &cobra.Command{
		Use:   "dev",
		Short: "Serve the project, and reload it after each edit",
		Long: `Serve the project as flint serve does, and reload its agents, roles, skills, providers and env files after each edit.

A version with a mistake is reported, and the last good one stays in use. Running turns are not disturbed.`,
	})
}

func (p *program) serverCommand(watch bool, cmd *cobra.Command) *cobra.Command {
	addr := cmd.Flags().String("addr", "127.0.0.1:3000", "listen on this `HOST:PORT`")
	sshAddr := cmd.Flags().String("ssh", "", "also take SSH logins to sandboxes on this `HOST:PORT`")
	cmd.Args = cobra.NoArgs
	cmd.RunE = p.action(func(ctx context.Context, _ []string) error {
		return keepServing(ctx, func(t *tenure) error { return p.serve(ctx, t, *addr, *sshAddr, watch) })
	})
	return cmd
}

func listen(ctx context.Context, flag, addr string) (net.Listener, error) {
	if _, _, err := net.SplitHostPort(addr); err != nil {
		return nil, problem.New(problem.Invalid, "--%s is HOST:PORT, such as 127.0.0.1:3000: not %q", flag, addr)
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", addr)
	if err != nil {
		return nil, problem.New(problem.Unavailable, "%w: choose another --%s", err, flag)
	}
	return listener, nil
}

func (p *program) serve(ctx context.Context, t *tenure, addr, sshAddr string, watch bool) error {
	// The ports come first: a server that cannot have them must not take up anyone's work.
	listener, err := t.listen(ctx, "addr", addr)
	if err != nil {
		return err
	}
	defer listener.Close()
	var sshListener net.Listener
	if sshAddr != "" {
		if sshListener, err = t.listen(ctx, "ssh", sshAddr); err != nil {
			return err
		}
		defer sshListener.Close()
	}
	stopping, release := context.WithCancel(t.stopping)
	defer release()

	p.nameProject()
	c := p.embedded()
	settings, err := app.LoadSettings(c)
	if err != nil {
		return err
	}
	log, err := telemetry.OpenLog(settings.LogSettings, os.Stderr)
	if err != nil {
		return err
	}
	defer log.Close()
	log.ConcealVariables(p.env.Pairs())
	secure, err := serverTLS(p.env, settings.OperationSettings, log.Logger)
	if err != nil {
		return err
	}
	t.secure, c.Serving, c.Attended, c.Log = secure, true, true, log.Logger
	c.Note = func(note string) { sayf("flint: %s\n", log.Redact(note)) }
	flint, err := app.Open(ctx, c)
	if err != nil {
		return err
	}
	flint.ProbeSandboxes()
	flint.AddReadyCheck("stopping", func(context.Context) error { return stopping.Err() })
	served, err := serverConfig(ctx, flint, listener.Addr(), addr, log)
	if err == nil {
		err = t.resume(flint)
	}
	if err != nil {
		return errors.Join(err, flint.Close(0))
	}
	limitHeap(&flint.Settings)
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(serverGCPercent)
	}
	var watching sync.WaitGroup
	if sshListener != nil {
		daemon, err := server.NewSSH(served)
		if err != nil {
			return errors.Join(err, flint.Close(0))
		}
		sayf("  ssh:   %s, host key %s\n", sshListener.Addr(), ssh.FingerprintSHA256(daemon.HostKey()))
		watching.Go(func() { daemon.Serve(stopping, sshListener) })
	}
	web := newWebServer(served)
	log.Debug("serving", "address", listener.Addr().String(), "version", served.Version)
	announce(ctx, flint, listener.Addr())
	if watch {
		watching.Go(func() { flint.Watch(stopping, func(err error) { reloaded(ctx, flint, listener.Addr(), err) }) })
	}
	failed := make(chan error, 1)
	go func() { failed <- serveWeb(web, listener, secure) }()
	select {
	case err = <-failed:
	case <-stopping.Done():
	case <-flint.Lost():
	}
	release()
	watching.Wait()
	err = errors.Join(err, t.leave(flint))
	listener.Close()
	err = errors.Join(err, flint.Close(drainTime))
	ctx, cancel := context.WithTimeout(ctx, hangUpTime)
	defer cancel()
	if web.Shutdown(ctx) != nil {
		web.Close()
	}
	return err
}

// serverConfig makes the server's secrets if need be, and says where it can be found.
func serverConfig(ctx context.Context, flint *app.App, bound net.Addr, asked string, log *telemetry.Log) (c server.Config, _ error) {
	if _, err := preview.ParseDomain(flint.Settings.PreviewDomain); err != nil {
		return c, err
	}
	token, tokenFile, err := flint.Token()
	if err != nil {
		return c, err
	}
	key, err := flint.MasterKey()
	if err != nil {
		return c, err
	}
	if err := flint.Advertise(bound); err != nil {
		return c, err
	}
	setup, err := flint.FirstRun(ctx)
	if err != nil {
		return c, err
	}
	for _, secret := range []string{token, hex.EncodeToString(key), setup} {
		log.Conceal(secret)
	}
	host, _, _ := net.SplitHostPort(asked)
	hosts := append(flint.Settings.Hosts, host)
	if name := certifiedName(flint.Settings.TLSCert, bound.(*net.TCPAddr).IP); name != "" {
		hosts = append(hosts, name)
	}
	if len(flint.Settings.Hosts) == 0 && !bound.(*net.TCPAddr).IP.IsLoopback() {
		hosts = []string{"*"} // Others reach it by names that it cannot know.
	}
	sayf("Flint is serving on %s%s\n  data:  %s\n  token: %s\n", flint.Scheme(), bound, flint.DataDir, cmp.Or(tokenFile, "FLINT_TOKEN"))
	if link := workbenchLink(flint, bound.(*net.TCPAddr)); setup == "" {
		sayf("  open:  %s/\n", link)
	} else {
		sayf("  open:  %s/setup#%s\n         to make the administrator. The link works once.\n", link, setup)
	}
	return server.Config{
		App: flint, Authenticate: flint.Keys.Authenticator(token, log.Logger), Hosts: hosts, Version: version(), Log: log.Logger,
		TLS: flint.Settings.TLSCert != "",
	}, nil
}

func workbenchLink(flint *app.App, bound *net.TCPAddr) string {
	switch name := certifiedName(flint.Settings.TLSCert, bound.IP); {
	case flint.Site.Public != nil:
		return flint.Site.Public.String()
	case name != "":
		return flint.Scheme() + net.JoinHostPort(name, strconv.Itoa(bound.Port))
	case bound.IP.IsUnspecified():
		return flint.Scheme() + "localhost:" + strconv.Itoa(bound.Port)
	}
	return flint.Scheme() + bound.String()
}

func serveWeb(web *http.Server, listener net.Listener, secure *tls.Config) error {
	if web.TLSConfig = secure; secure == nil {
		return web.Serve(listener)
	}
	return web.ServeTLS(listener, "", "")
}

func newWebServer(c server.Config) *http.Server {
	return &http.Server{
		Handler:           server.New(c),
		ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		HTTP2:    &http.HTTP2Config{SendPingTimeout: time.Minute, WriteByteTimeout: 2 * time.Minute},
		ErrorLog: slog.NewLogLogger(c.Log.Handler(), slog.LevelWarn),
	}
}

func reloaded(ctx context.Context, flint *app.App, addr net.Addr, err error) {
	if err != nil {
		sayf("Not reloaded; the last good version stays:\n%v\n", err)
		return
	}
	sayf("Reloaded.\n")
	announce(ctx, flint, addr)
}

// announce says how each agent with a trigger is started.
func announce(ctx context.Context, flint *app.App, addr net.Addr) {
	agents, _ := flint.Instances.Agents(ctx) // The project's are listed even so.
	for _, a := range agents {
		if a.Triggers.Webhook {
			sayf("  agent: POST %s/agents/%s/ID\n", workbenchLink(flint, addr.(*net.TCPAddr)), a.Name)
		}
		if a.Triggers.Schedule != "" {
			sayf("  agent: %s at %s\n", a.Name, a.Triggers.Schedule)
		}
		for _, name := range []string{a.Triggers.Key, a.Triggers.Secret} {
			if name != "" && flint.Env.Get(name) == "" {
				sayf("         %s is not set, so only the server's token can call %s\n", name, a.Name)
			}
		}
	}
}

func limitHeap(s *app.Settings) {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(s.SoftMemoryLimit())
	}
}
