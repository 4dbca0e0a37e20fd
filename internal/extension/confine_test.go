package extension

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"flint.example/flint/internal/mcpclient"
	"flint.example/flint/internal/sandbox"
	"flint.example/flint/internal/sandbox/native"
)

func listen(t *testing.T, handle http.HandlerFunc) (server *httptest.Server, connections *atomic.Int64) {
	server, connections = httptest.NewUnstartedServer(handle), new(atomic.Int64)
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			connections.Add(1)
		}
	}
	server.Start()
	t.Cleanup(server.Close)
	return server, connections
}

func hello(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello") }

func TestWhatIsNotGrantedIsRefusedAndRecorded(t *testing.T) {
	built(t, "probe") // The compiler needs the real home.
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("PROBE_SECRET", "sesame")
	for _, served := range []bool{true, false} {
		t.Run(fmt.Sprint("served=", served), func(t *testing.T) {
			r := newRig(t)
			if !served {
				r.Driver = withoutServed{}
			}
			listener, connections := listen(t, hello)
			address := listener.Listener.Addr().String()
			r.probe(fmt.Sprintf("signer: true\nendpoint: true\nhosts: [%q]", address), GrantChange{Key: r.newKey()})

			for _, file := range []string{filepath.Join(t.TempDir(), "private"), filepath.Join(home, "go", "pkg", "mod", "private"), filepath.Join(r.Dir, "private")} {
				if err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o755), os.WriteFile(file, []byte("sesame"), 0o644)); err != nil {
					t.Fatal(err)
				}
				r.expect(`^failed: .*(no such file|permission denied)`, `{"do":"read","text":%q}`, file)
				matches(t, r.log(), `refused admin extension.call probe.do .*`+file)
			}
			r.expect(`^failed: .*no variable`, `{"do":"getenv","text":"PROBE_SECRET"}`)
			r.expect(`^ok: HTTP_PROXY=\S+\nHTTPS_PROXY=\S+\nTMPDIR=\S+$`, `{"do":"environ"}`)
			r.expect(`^failed: .*dial tcp`, `{"do":"dial","text":%q}`, address)
			r.expect(`^failed: .*may not reach`, `{"do":"get","text":%q}`, listener.URL)
			r.expect(`^failed: .*has no endpoint`, `{"do":"fetch"}`)
			r.expect(`^failed: .*does not allow the audience "bank"`, `{"do":"sign","claims":{"audience":"bank","subject":"agent:a"}}`)
			r.expect(`^ok: eyJ`, `{"do":"sign","claims":{"audience":"deploy","subject":"agent:a"}}`)
			for _, entry := range []string{
				`refused admin extension.call probe.do .*no variable PROBE_SECRET`, `refused admin extension.call probe.do .*dial tcp ` + address,
				`refused admin extension.connect probe.do ` + address, `refused admin extension.fetch probe.do`,
				`refused admin extension.sign probe.do .*"bank"`, `ok admin extension.sign probe.do ci .*"aud":"deploy"`,
			} {
				matches(t, r.log(), entry)
			}
			if n := connections.Load(); n > 0 {
				t.Errorf("the listener had %d connections", n)
			}
			must(r.Enable(r.ctx, "probe", GrantChange{Hosts: []string{address}}))
			r.expect(`^ok: hello`, `{"do":"get","text":%q}`, listener.URL)
			matches(t, r.log(), `ok admin extension.connect probe.do `+address)
		})
	}
}

type nowhere struct{ sandbox.Driver }

func (nowhere) Check(sandbox.Profile) error {
	return errors.New("this system has no form of it\nUse --sandbox local")
}

func TestNothingRunsUnconfined(t *testing.T) {
	r := newRig(t)
	dir := r.probe("", GrantChange{}).Source
	r.Driver = nowhere{}
	r.expect(`^error: .*run only confined, and this system has no form of it$`, `{"do":"nothing"}`)
	r.fails("run only confined")(r.Link(r.ctx, Link{Path: dir, Dev: true}))
}

// network resolves every name to one address, and leads each connection to a test's server.
type network struct{ resolved, server string }

func (n network) LookupNetIP(_ context.Context, _, host string) ([]netip.Addr, error) {
	if strings.HasPrefix(host, "inner.") {
		return []netip.Addr{netip.MustParseAddr("10.0.0.1")}, nil
	}
	return []netip.Addr{netip.MustParseAddr(n.resolved)}, nil
}

func (n network) DialContext(ctx context.Context, kind, _ string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, kind, n.server)
}

func TestOnlyHostsThatBothNameAreReached(t *testing.T) {
	r := newRig(t)
	site, _ := listen(t, hello)
	fake := network{"93.184.216.34", site.Listener.Addr().String()}
	r.Resolver, r.Dialer = fake, fake
	e := r.probe(`hosts: [api.a.test, inner.a.test, "*.b.test", asked.test]`,
		GrantChange{Hosts: []string{"*.a.test", "One.B.test", "granted.test"}, Limits: Limits{Requests: 3}})
	matches(t, fmt.Sprint(e.Gets.Hosts), `^\[api.a.test inner.a.test one.b.test\]$`)
	for host, want := range map[string]string{
		"api.a.test": "^ok: hello", "one.b.test": "^ok: hello", "inner.a.test": "^failed: (?s).*must spell out",
		"www.a.test": "may not reach", "two.b.test": "may not reach", "asked.test": "may not reach", "granted.test": "may not reach",
	} {
		r.expect(want, `{"do":"get","text":"http://%s/"}`, host)
	}
	r.expect(`^failed: attempt 4: (?s).*at most 3 requests`, `{"do":"get","text":"http://api.a.test/","n":9}`)
}

func TestHostCalls(t *testing.T) {
	r := newRig(t)
	elsewhere, visits := listen(t, hello)
	endpoint, _ := listen(t, func(w http.ResponseWriter, req *http.Request) {
		switch body, _ := io.ReadAll(req.Body); string(body) {
		case "redirect":
			http.Redirect(w, req, elsewhere.URL, http.StatusTemporaryRedirect)
		case "large":
			_, _ = w.Write(make([]byte, maxBody+1))
		default:
			fmt.Fprint(w, req.Method, " ", req.URL, " ", string(body))
		}
	})
	const sign = `{"do":"%s","n":%d,"claims":{"audience":"deploy","subject":"agent:a"}}`
	dir := r.probe("", GrantChange{Key: r.newKey(), Endpoint: new(endpoint.URL + "/token"), Limits: Limits{Requests: 2}}).Source
	r.expect(`has no key`, sign, "sign", 1)
	r.expect(`has no endpoint`, `{"do":"fetch"}`)

	if err := os.WriteFile(filepath.Join(dir, ManifestFile), []byte("name: probe\ntools: [do]\nsigner: true\nendpoint: true"), 0o644); err != nil {
		t.Fatal(err)
	}
	must(r.Link(r.ctx, Link{Path: dir, Dev: true}))
	r.expect(`^ok: 200 POST /token words$`, `{"do":"fetch","text":"words"}`)
	r.expect(`^ok: 307`, `{"do":"fetch","text":"redirect"}`)
	r.expect(`reply is larger`, `{"do":"fetch","text":"large"}`)
	r.expect(`attempt 3: .*at most 2 requests`, `{"do":"fetch","n":5}`)
	r.expect(`attempt 33: .*at most 32 signatures`, sign, "sign", 40)
	r.expect(`^ok: eyJ`, sign, "sign", 1)
	r.expect(`^ok`, `{"do":"keep"}`)
	r.expect(`names none`, sign, "sign-late", 1)

	// Neither an argument nor a result is taken for a message.
	before := strings.Count(r.log(), "extension.sign")
	r.expect(`^ok: \n\{"jsonrpc"`, `{"do":"print","text":%q}`, "\n"+`{"jsonrpc":"2.0","id":"x","method":"flint/sign","params":{}}`+"\n{")
	r.expect(`^failed: .*_meta`, `{"do":"print","_meta":{"flint/call":"x"}}`)
	if after := strings.Count(r.log(), "extension.sign"); after != before || visits.Load() > 0 {
		t.Errorf("%d more host calls, and %d redirects followed", after-before, visits.Load())
	}
}

func TestLimits(t *testing.T) {
	r := newRig(t)
	limits := r.probe("", GrantChange{}).Grant.Limits
	matches(t, fmt.Sprint(limits), `^\{30 60 64 512 64 32 32 256\}$`)
	r.expect(`^ok: x+$`, `{"do":"fill","n":64}`)
	r.expect(`^error: .*result has 66560 bytes`, `{"do":"fill"}`)
	r.expect(`^error: .*at most 1024 KiB`, `{"do":"keep","text":%q}`, strings.Repeat("x", maxArguments))
	r.expect(`^error: .*JSON object`, `[]`)
	// Only a cgroup binds root.
	inGroup := func(f native.Finding) bool { return f.Enforced && strings.Contains(f.What, "number of processes") }
	if os.Geteuid() != 0 || slices.ContainsFunc(native.Report().Findings, inGroup) {
		r.expect(`^ok`, `{"do":"spawn","n":4}`)
		// The runtime may itself be denied a thread, and then exits.
		r.expect(`^failed: .*temporarily unavailable|^error: .*exited`, `{"do":"spawn","n":100}`)
	}

	must(r.Enable(r.ctx, "probe", GrantChange{Limits: Limits{MemoryMB: 128}}))
	r.expect(`^ok`, `{"do":"allocate","n":8}`)
	r.expect(`^error: .*(more than 128 MiB|exited)`, `{"do":"allocate","n":400}`)

	must(r.Enable(r.ctx, "probe", GrantChange{Limits: Limits{CallSeconds: 1}}))
	r.expect(`^error: .*took more than 1 s`, `{"do":"hang"}`)
	<-r.running().gone
	matches(t, r.log(), `refused admin extension.call probe.do .*took more than`)

	dir := r.folder("probe", "name: probe\ntools: [do]")
	script := filepath.Join(dir, "script")
	must(r.Enable(r.ctx, "probe", GrantChange{Limits: Limits{StartSeconds: 1}}))
	rec := must(r.record(r.ctx, "probe"))
	if err := os.WriteFile(script, []byte("#!/bin/sh\nexec /bin/sleep 600\n"), 0o755); err != nil {
		t.Fatal(err)
	}
	rec.ProgramDigest = must(copyProgram(script, script+"2", false))
	r.fails("did not start within 1 s")(r.describe(r.ctx, rec, script))
}

func TestAMessageOfTooManyValuesEndsTheProcess(t *testing.T) {
	r := newRig(t)
	r.probe("", GrantChange{})
	rec, script := must(r.record(r.ctx, "probe")), filepath.Join(t.TempDir(), "script")
	if err := os.WriteFile(script, []byte("#!/bin/sh\nprintf '[' >&4\nexec yes 0, >&4\n"), 0o755); err != nil {
		t.Fatal(err)
	}
	rec.ProgramDigest = must(copyProgram(script, script+"2", false))
	r.fails("JSON values")(r.describe(r.ctx, rec, script))
}

func TestACrashIsFollowedByARestartWithBackoff(t *testing.T) {
	r := newRig(t)
	r.probe("", GrantChange{})
	r.expect(`^ok: state$`, `{"do":"keep","text":"state"}`)
	r.expect(`^failed: .*panicked: oh`, `{"do":"panic","text":"oh"}`)
	r.expect(`^ok: state$`, `{"do":"nothing"}`)
	r.expect(`^error: (?s).*exited with status 3.*last words.*may have had effects`, `{"do":"exit","text":"last words"}`)
	first := r.running()
	r.expect(`^error: .*exited`, `{"do":"exit"}`)
	slot := r.slots[place{"probe", "default"}]
	if waited := r.running().endedAt().Sub(first.endedAt()); waited < firstPause || slot.pause != 2*firstPause {
		t.Errorf("it waited %s, and will wait %s", waited, slot.pause)
	}
	slot.pause = time.Hour
	r.expect(`^error: (?s).*exited.*started again in`, `{"do":"nothing"}`)
	slot.pause = firstPause
	r.expect(`^ok: $`, `{"do":"nothing"}`)
	if slot.pause != firstPause {
		t.Errorf("after an answer it would wait %s", slot.pause)
	}
}

func TestCallsShareAProcessWithinAWorkspaceOnly(t *testing.T) {
	r := newRig(t)
	r.probe("", GrantChange{})
	r.in("other").expect(`^error: there is no extension`, `{"do":"nothing"}`)
	must(r.Enable(r.ctx, "probe", GrantChange{Workspaces: []string{"default", "other"}}))
	var all sync.WaitGroup
	for i := range 3 * maxRunning {
		all.Go(func() { r.expect(fmt.Sprintf(`^ok: %d$`, i), `{"do":"print","text":"%d"}`, i) })
	}
	all.Wait()
	r.expect(`^ok: mine$`, `{"do":"keep","text":"mine"}`)
	r.in("other").expect(`^ok: $`, `{"do":"nothing"}`)

	cancelled, cancel := context.WithTimeout(r.ctx, 50*time.Millisecond)
	defer cancel()
	r.fails("deadline")(r.Call(cancelled, "probe", mcpclient.Invocation{Tool: "do", Arguments: []byte(`{"do":"hang"}`)}))
	r.expect(`^ok: mine$`, `{"do":"nothing"}`)

	if err := r.Forget(r.ctx, "other"); err != nil {
		t.Fatal(err)
	}
	r.in("other").expect(`^error: there is no extension`, `{"do":"nothing"}`)

	must(r.Enable(r.ctx, "probe", GrantChange{Workspaces: []string{anyWorkspace}}))
	r.in("third").expect(`^ok: theirs$`, `{"do":"keep","text":"theirs"}`)
	if err := r.Forget(r.ctx, "third"); err != nil {
		t.Fatal(err)
	}
	r.in("third").expect(`^ok: $`, `{"do":"nothing"}`)
}

func TestACallFromBeforeAChangeDoesNotBringBackItsGrant(t *testing.T) {
	r := newRig(t)
	r.probe("", GrantChange{})
	stale := must(r.record(r.ctx, "probe"))
	must(r.Enable(r.ctx, "probe", GrantChange{}))
	r.expect(`^ok: new$`, `{"do":"keep","text":"new"}`)
	r.fails("just been changed")(r.acquire(r.ctx, stale, "default"))
	r.expect(`^ok: new$`, `{"do":"nothing"}`)
}

func TestTheAuditLogHasNoCredentialOfAnEndpoint(t *testing.T) {
	r := newRig(t)
	r.probe("endpoint: true", GrantChange{Endpoint: new("https://auth.example.com/token?key=hunter2")})
	matches(t, r.log(), `"endpoint":"https://auth.example.com/token"`)
}

func TestAnotherProcessCanDisableIt(t *testing.T) {
	r := newRig(t)
	r.probe("", GrantChange{})
	r.expect(`^ok`, `{"do":"nothing"}`)
	other := New(r.Config)
	defer other.Close()
	must(other.Disable(r.ctx, "probe"))
	r.expect(`^error: .*disabled`, `{"do":"nothing"}`)
	<-r.running().gone
	if left := must(os.ReadDir(filepath.Join(r.Dir, "scratch"))); len(left) > 0 {
		t.Errorf("%v is left", left)
	}
}

func BenchmarkCall(b *testing.B) {
	r := newRig(b)
	r.probe("", GrantChange{})
	b.Run("warm", func(b *testing.B) {
		for b.Loop() {
			r.outcome("probe.do", `{"do":"nothing"}`)
		}
	})
	b.Run("cold", func(b *testing.B) {
		for b.Loop() {
			r.retire("probe")
			r.outcome("probe.do", `{"do":"nothing"}`)
		}
	})
}
