package e2e

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"flint.example/flint/internal/apikey"
	"flint.example/flint/internal/auth"
	"flint.example/flint/internal/cloud"
	"flint.example/flint/internal/sandbox"
	"flint.example/flint/internal/sandbox/layer"
	"flint.example/flint/internal/server"
)

// doorway is a server with an SSH port, and one of its sandboxes.
type doorway struct {
	*host
	url, sshAddr, hostKey, id string
}

func newDoorway(t *testing.T, env ...string) *doorway {
	needNative(t, sandbox.Served)
	t.Parallel()
	ctx, cancel := context.WithTimeout(auth.With(t.Context(), auth.Admin), 3*time.Minute)
	d := &doorway{host: &host{t: t, ctx: ctx, dir: t.TempDir()}}
	d.env = append(environment(t, d.dir, obey), append(env, "FLINT_WARM_SANDBOXES=0")...)
	d.start()
	t.Cleanup(func() {
		cancel()
		d.must(errors.Join(d.stop(), layer.RemoveAll(d.dir)))
	})
	d.id = d.create(cloud.Options{})
	return d
}

func (d *doorway) start() {
	d.cmd = exec.Command("nohup", "flint", "serve", "--addr", "127.0.0.1:0", "--ssh", "127.0.0.1:0")
	d.cmd.Dir, d.cmd.Env = d.dir, d.env
	stderr, err := d.cmd.StderrPipe()
	d.must(errors.Join(err, d.cmd.Start()))
	found := d.hear(stderr, `(?s)serving on (\S+).*ssh: +(\S+), host key (\S+)\n`)
	go func() { _, _ = io.Copy(io.Discard, stderr) }()
	d.url, d.sshAddr, d.hostKey = found[1], found[2], found[3]
	d.Sandboxes = connect(d.t, d.url).Sandboxes()
}

func (d *doorway) stop() error { return errors.Join(d.cmd.Process.Signal(os.Interrupt), d.cmd.Wait()) }

// hear reads until what it has read matches, and no further.
func (d *doorway) hear(r io.Reader, pattern string) []string {
	d.t.Helper()
	want, heard := regexp.MustCompile(pattern), ""
	for one := make([]byte, 1); !want.MatchString(heard); heard += string(one) {
		if _, err := io.ReadFull(r, one); err != nil {
			d.t.Fatalf("heard %q and then %v, want %s", heard, err, pattern)
		}
	}
	return want.FindStringSubmatch(heard)
}

// hangsUp waits for the end of a client's output. What ssh says then depends on whether its channel or its connection closed first.
func (d *doorway) hangsUp(r io.Reader) {
	d.t.Helper()
	if said, _ := io.ReadAll(r); d.ctx.Err() != nil {
		d.t.Fatalf("the connection stayed open, and said %q", said)
	}
}

func (d *doorway) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(d.ctx, args[0], args[1:]...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = d.dir, d.env, time.Second
	return cmd
}

// run returns what a program prints, which together with its errors must match a pattern.
func (d *doorway) run(status int, pattern string, args ...string) string {
	d.t.Helper()
	cmd := d.command(args...)
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := cmd.Run()
	if all := stdout.String() + stderr.String(); cmd.ProcessState.ExitCode() != status || !regexp.MustCompile(pattern).MatchString(all) {
		d.t.Fatalf("%q gave %v and %q, want status %d and %s", args, err, all, status, pattern)
	}
	return strings.TrimSpace(stdout.String())
}

// background starts a program, and returns it with all that it prints. Its input stays open.
func (d *doorway) background(args ...string) (*exec.Cmd, io.Reader) {
	cmd := d.command(args...)
	_, noInput := cmd.StdinPipe()
	output, err := cmd.StdoutPipe()
	cmd.Stderr = cmd.Stdout
	d.must(errors.Join(noInput, err, cmd.Start()))
	d.t.Cleanup(func() { kill(cmd) })
	return cmd, bufio.NewReader(output)
}

// api calls a route with a token, and decodes the answer if into is not nil.
func (d *doorway) api(status int, bearer, call, body string, into any) {
	d.t.Helper()
	method, path, _ := strings.Cut(call, " ")
	req, err := http.NewRequestWithContext(d.ctx, method, d.url+server.Prefix+path, strings.NewReader(body))
	d.must(err)
	req.Header.Set("Authorization", "Bearer "+bearer)
	resp, err := http.DefaultClient.Do(req)
	d.must(err)
	defer resp.Body.Close()
	got, err := io.ReadAll(resp.Body)
	if resp.StatusCode != status || err != nil {
		d.t.Fatalf("%s gave %d %s (%v), want %d", call, resp.StatusCode, got, err, status)
	} else if into != nil {
		d.must(json.Unmarshal(got, into))
	}
}

// key makes an API key in a workspace, by default the sandbox's.
func (d *doorway) key(workspace, scope string) *apikey.IssuedKey {
	if workspace != "" {
		d.run(0, "", "flint", "workspace", "create", workspace)
	}
	who := auth.Admin
	who.Workspace = cmp.Or(workspace, who.Workspace)
	key, err := connect(d.t, d.url).CreateKey(auth.With(d.ctx, who), apikey.KeyRequest{Scopes: []string{scope}}, "")
	d.must(err)
	return key
}

func (d *doorway) revoke(key *apikey.IssuedKey) { d.api(204, token, "DELETE /keys/"+key.ID, "", nil) }

func (d *doorway) tokenOf(id, path string) string {
	var got server.SandboxToken
	d.api(200, token, "GET /sandboxes/"+id+path, "", &got)
	return got.Token
}

func TestTheWaysIntoASandboxGuardItsOwnersData(t *testing.T) {
	d := newDoorway(t)
	stranger, reader := d.key("other", "sandboxes:*"), d.key("", "sandboxes:read")
	at := " /sandboxes/" + d.id
	for call, body := range map[string]string{
		"GET" + at + "/terminal": "", "POST" + at + "/terminal/ticket": "", "GET" + at + "/previews/token": "", "POST" + at + "/previews/80/link": "",
		"PUT" + at + "/previews": `{"public":true}`, "PUT" + at + "/previews/80": `{"public":true}`,
	} {
		d.api(401, "wrong", call, body, nil)
		d.api(403, reader.Token, call, body, nil)
		d.api(404, stranger.Token, call, body, nil)
	}
	for _, call := range []string{"GET /ssh", "POST /ssh/keys", "DELETE /ssh/keys/x"} {
		d.api(403, reader.Token, call, "", nil)
	}
	d.api(404, stranger.Token, "GET"+at+"/previews/80", "", nil)
	d.api(404, stranger.Token, "GET"+at+"/previews", "", nil)
	d.api(422, token, "GET"+at+"/previews/65536", "", nil)
	d.api(422, token, "GET"+at+"/terminal", "", nil)

	for _, driver := range []string{"local", "virtual"} {
		d.run(2, "no ports of its own", "flint", "sandbox", "url", d.create(cloud.Options{Driver: driver}), "80", "--public")
	}
	settings := filepath.Join(t.TempDir(), "flint.yaml")
	if err := os.WriteFile(settings, []byte("previewDomain: example.com/previews\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	d.env = append(d.env, "FLINT_CONFIG="+settings)
	d.run(2, "previewDomain, or FLINT_PREVIEW_DOMAIN, is a domain name", "flint", "serve", "--addr", "127.0.0.1:0")
}
