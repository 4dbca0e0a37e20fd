package mcpclient_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"flint.example/flint/internal/auth"
	"flint.example/flint/internal/mcpclient"
	"flint.example/flint/internal/problem"
)

func streamable(s *mcp.Server) http.Handler {
	return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return s }, &mcp.StreamableHTTPOptions{DisableLocalhostProtection: true})
}

func TestAServerRestarts(t *testing.T) {
	var calls atomic.Int32
	var current atomic.Pointer[http.Handler]
	restart := func() {
		s := fixture()
		offer(s, "count", "", func(context.Context, *mcp.CallToolRequest) *mcp.CallToolResult {
			return text(fmt.Sprint("call ", calls.Add(1)))
		})
		current.Store(new(streamable(s)))
	}
	var dropped atomic.Int32
	var dropping atomic.Bool
	w := open(t, servers{"fix": served(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost && dropping.Load() {
			dropped.Add(1)
			panic(http.ErrAbortHandler)
		}
		(*current.Load()).ServeHTTP(w, r)
	}))})
	for i := range 3 {
		restart()
		contains(t, w.call("fix", "count"), fmt.Sprint("call ", i+1))
	}
	// A request that has reached the server is not sent again.
	dropping.Store(true)
	contains(t, w.call("fix", "count"), "error: ")
	dropping.Store(false)
	contains(t, fmt.Sprint(dropped.Load(), " ", w.call("fix", "count")), "1 call 4")
}

func TestAServerWithoutAHandshake(t *testing.T) {
	s := fixture()
	inner := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return s }, &mcp.StreamableHTTPOptions{Stateless: true})
	w := open(t, servers{"fix": served(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Mcp-Protocol-Version") < "2026" {
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		inner.ServeHTTP(w, r)
	}))})
	contains(t, w.call("fix", "echo"), "echo got")
}

func TestAServerThatAsksAndDoesNotRead(t *testing.T) {
	t.Parallel()
	server := streamable(fixture())
	w := open(t, servers{"fix": served(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		switch r.Body = io.NopCloser(bytes.NewReader(body)); {
		case bytes.Contains(body, []byte("tools/call")):
			w.Header().Set("Content-Type", "text/event-stream")
			for i := range 1100 {
				fmt.Fprintf(w, "data: {\"jsonrpc\":\"2.0\",\"id\":%d,\"method\":\"ping\"}\n\n", i)
			}
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		case bytes.Contains(body, []byte(`"result"`)):
			<-r.Context().Done()
		default:
			server.ServeHTTP(w, r)
		}
	}))})
	contains(t, w.call("fix", "echo"), "error: ", "without reading their answers")
}

func TestTheOlderTransport(t *testing.T) {
	s := fixture()
	found := served(t, mcp.NewSSEHandler(func(*http.Request) *mcp.Server { return s }, nil))
	named := found
	named.Type = "SSE"
	w := open(t, servers{"found": found, "named": named})
	contains(t, w.call("found", "echo")+w.call("named", "id"), "echo got", `"id"`)
}

func TestHeadersGoOnlyToTheirServer(t *testing.T) {
	elsewhere := served(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a redirect was followed to another site") }))
	s := fixture()
	offer(s, "who", "It knows "+key, func(_ context.Context, r *mcp.CallToolRequest) *mcp.CallToolResult {
		return text(fmt.Sprint(r.Extra.Header))
	})
	given := servers{
		"good":  served(t, streamable(s)),
		"moved": served(t, http.RedirectHandler(elsewhere.URL, http.StatusTemporaryRedirect)),
		"rude": served(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			http.Error(w, r.URL.String()+r.Header.Get("Authorization"), http.StatusForbidden)
		})),
		"locked": served(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) })),
	}
	for name, s := range given {
		s.Headers, s.URL = map[string]string{"Authorization": "Bearer ${THE_KEY}", "X-Team": "engineering"}, s.URL+"?api_key=in-the-query"
		given[name] = s
	}
	w := open(t, given)
	tools, err := w.MCP.Tools(w.ctx, "good")
	check(t, err)
	listed, err := w.MCP.List(w.ctx)
	check(t, err)
	raw, _ := json.Marshal([]any{tools, listed})
	contains(t, string(raw)+w.call("good", "who")+w.call("moved", "x")+w.call("rude", "x")+w.call("locked", "x"),
		"It knows ***", "Authorization:[*****", "engineering", "another site", "was refused", "refused its Authorization", "!"+key, "!in-the-query")
}

// network resolves every name to one address, and dials a test's own server whatever the address.
type network struct {
	address, real string
	dials         atomic.Int32
}

func (n *network) LookupNetIP(context.Context, string, string) ([]netip.Addr, error) {
	return []netip.Addr{netip.MustParseAddr(n.address)}, nil
}

func (n *network) DialContext(ctx context.Context, kind, _ string) (net.Conn, error) {
	n.dials.Add(1)
	return new(net.Dialer).DialContext(ctx, kind, n.real)
}

func TestOnlyTheHostsUsersReachItsAddresses(t *testing.T) {
	own := served(t, streamable(fixture()))
	u, _ := url.Parse(own.URL)
	for _, c := range []struct{ url, address, want string }{
		{"http://mcp.test/mcp", "93.184.216.34", "echo got"},
		{"http://mcp.test/mcp", "10.1.2.3", "internal address"},
		{"https://mcp.test/mcp", "127.0.0.1", "internal address"},
		{own.URL, "127.0.0.1", "lacks the permission host:use"},
	} {
		w, n := open(t, nil), &network{address: c.address, real: u.Host}
		w.MCP.Resolver, w.MCP.Dialer = n, n
		_, err := w.MCP.Put(w.as("default", auth.WriteMCP), "x", mcpclient.Server{URL: c.url})
		check(t, err)
		// The administrator's call is held to the rights of whoever set the server up.
		if contains(t, w.call("x", "echo"), c.want); (n.dials.Load() > 0) != (c.want == "echo got") {
			t.Errorf("%v made %d connections", c, n.dials.Load())
		}
	}
}

// authority is an MCP server with its own authorization server, whose refresh tokens work once.
type authority struct {
	mu             sync.Mutex
	issued, usable int
	down           bool
}

func (a *authority) handler(t *testing.T) http.Handler {
	s := fixture()
	offer(s, "who", "", func(_ context.Context, r *mcp.CallToolRequest) *mcp.CallToolResult {
		return text(r.Extra.Header.Get("Authorization"))
	})
	inner := streamable(s)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		base := "http://" + r.Host
		answer := func(status int, value object) {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(status)
			check(t, json.NewEncoder(w).Encode(value))
		}
		a.mu.Lock()
		valid := a.usable > 0 && r.Header.Get("Authorization") == fmt.Sprint("Bearer access-token-", a.usable)
		if r.URL.Path == "/mcp" && valid {
			a.mu.Unlock()
			inner.ServeHTTP(w, r)
			return
		}
		defer a.mu.Unlock()
		switch r.URL.Path {
		case "/mcp":
			w.Header().Set("WWW-Authenticate", `Bearer resource_metadata="`+base+`/about"`)
			w.WriteHeader(http.StatusUnauthorized)
		case "/about":
			answer(200, object{"resource": base + "/mcp", "authorization_servers": []string{base}})
		case "/.well-known/oauth-authorization-server":
			answer(200, object{
				"issuer": base, "authorization_endpoint": base + "/authorize", "token_endpoint": base + "/token",
				"registration_endpoint": base + "/register", "code_challenge_methods_supported": []string{"S256"},
			})
		case "/register":
			answer(201, object{"client_id": "flint", "token_endpoint_auth_method": "none"})
		case "/token":
			if a.down {
				w.WriteHeader(http.StatusServiceUnavailable)
				return
			} else if r.FormValue("resource") != base+"/mcp" {
				answer(400, object{"error": "invalid_target"})
				return
			}
			if r.FormValue("code") != "granted" && r.FormValue("refresh_token") != fmt.Sprint("refresh-token-", a.issued) {
				answer(400, object{"error": "invalid_grant"})
				return
			}
			a.issued++
			a.usable = a.issued
			answer(200, object{"token_type": "Bearer", "access_token": fmt.Sprint("access-token-", a.issued), "refresh_token": fmt.Sprint("refresh-token-", a.issued)})
		default:
			http.NotFound(w, r)
		}
	})
}

func (a *authority) set(change func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	change()
}

func TestLogin(t *testing.T) {
	var a authority
	s := served(t, a.handler(t))
	w := open(t, nil)
	_, err := w.MCP.Put(w.ctx, "x", s)
	check(t, err)
	logIn := func(query string) error {
		page, err := w.MCP.BeginLogin(w.ctx, "x", mcpclient.LoginRequest{RedirectURL: "http://127.0.0.1/callback"})
		check(t, err)
		u, _ := url.Parse(page.URL)
		return w.MCP.FinishLogin(w.ctx, "x", mcpclient.LoginAnswer{Query: query + "&state=" + u.Query().Get("state")})
	}
	contains(t, w.call("x", "who"), "run `flint mcp login x`")
	contains(t, logIn("error=access_denied"), "access_denied")
	contains(t, logIn("code=granted&state=forged"), "state mismatch")
	contains(t, w.MCP.FinishLogin(w.ctx, "x", mcpclient.LoginAnswer{Query: "code=granted"}), "no login")
	check(t, logIn("code=granted"))
	contains(t, w.call("x", "who"), "Bearer *****")

	a.set(func() { a.usable, a.down = 0, true })
	contains(t, w.call("x", "echo"), "try again later", "!flint mcp login")
	a.set(func() { a.down = false })
	var all sync.WaitGroup
	for range 5 {
		all.Go(func() { contains(t, w.call("x", "echo"), "echo got") })
	}
	all.Wait()
	a.set(func() { contains(t, a.issued, "2") })
	files, _ := filepath.Glob(filepath.Join(w.DataDir, "flint.db*"))
	for _, file := range files {
		if raw, _ := os.ReadFile(file); strings.Contains(string(raw), "-token-") || strings.Contains(string(raw), s.URL) {
			t.Errorf("%s has credentials in the clear", file)
		}
	}

	// Another address under the same name gets no token.
	_, err = w.MCP.Put(w.ctx, "x", served(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		contains(t, r.Header, "!Authorization")
		w.WriteHeader(http.StatusUnauthorized)
	})))
	check(t, err)
	contains(t, w.call("x", "echo"), "flint mcp login x")
	_, err = w.MCP.Put(w.ctx, "x", s)
	check(t, err)
	contains(t, w.call("x", "echo"), "echo got")

	a.set(func() { a.issued, a.usable = 10, 0 })
	contains(t, w.call("x", "echo"), "invalid_grant", "flint mcp login x")
	check(t, logIn("code=granted"))
	check(t, w.MCP.Logout(w.ctx, "x"))
	contains(t, w.call("x", "echo"), "wants a login")
}

func TestLoginToAnAddressWithAQuery(t *testing.T) {
	s := served(t, new(authority).handler(t))
	s.URL += "?project=a"
	w := open(t, nil)
	_, err := w.MCP.Put(w.ctx, "x", s)
	check(t, err)
	page, err := w.MCP.BeginLogin(w.ctx, "x", mcpclient.LoginRequest{RedirectURL: "http://127.0.0.1/callback"})
	check(t, err)
	u, _ := url.Parse(page.URL)
	check(t, w.MCP.FinishLogin(w.ctx, "x", mcpclient.LoginAnswer{Query: "code=granted&state=" + u.Query().Get("state")}))
	contains(t, w.call("x", "echo"), "echo got")
}

func TestMistakesInSettings(t *testing.T) {
	for want, s := range map[string]servers{
		"either a command or a url": {"a": {}},
		"starts with http":          {"a": {URL: "ftp://" + key}},
		"no headers":                {"a": {Command: "x", Headers: map[string]string{"A": key}}},
		"HTTP does not allow":       {"a": {URL: "http://a", Headers: map[string]string{"A": key + "\r\nB: c"}}},
		"allow, ask or deny":        {"a": {Command: "x", Policy: map[string]mcpclient.Policy{"x": "never"}}},
		"between 0":                 {"a": {Command: "x", WaitSeconds: -1}},
		"name of another":           {"a b": {Command: "x"}, "A__B": {Command: "x"}},
		"needs a name":              {"__": {Command: "x"}},
	} {
		_, err := mcpclient.Checked(s)
		contains(t, fmt.Sprint(problem.CodeOf(err), err), "invalid", want, "!"+key)
	}
}
