package mcpclient

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"flint.example/flint/internal/egress"
	"flint.example/flint/internal/intake"
	"flint.example/flint/internal/problem"
	"flint.example/flint/internal/schema"
	"flint.example/flint/internal/tool/web"
)

// maxRefusal bounds what is read of an answer that is not a success.
const maxRefusal = 64 << 10

var errSessionGone = errors.New("it keeps forgetting its session")

// transport adds a server's credentials to the requests for its own origin, and to no others.
type transport struct {
	link     *link
	endpoint *url.URL
	base     *http.Transport
	close    func()
	// anonymous leaves out the login.
	anonymous bool
	// fail, if set, ends the connection. The SDK drops the reason why a stream has broken off.
	fail func(error)
	// unasked counts the requests under way that belong to no call, such as answers to the server's own.
	unasked atomic.Int64

	mu sync.Mutex
	// refusal is the last answer that was not a success, without its body. It is guarded by mu.
	refusal *http.Response
}

func (l *link) newTransport() (*transport, error) {
	t := &transport{link: l, endpoint: parseURL(l.Server.URL), base: &http.Transport{
		Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, IdleConnTimeout: 90 * time.Second, MaxResponseHeaderBytes: maxRefusal,
	}}
	if t.endpoint == nil {
		return nil, problem.New(problem.Invalid, "its url does not start with http:// or https://")
	}
	life, end := context.WithCancel(context.Background())
	t.close = func() {
		end()
		t.base.CloseIdleConnections()
	}
	var proxy *egress.Proxy
	if !l.Trusted {
		internet, _ := egress.ParseRules([]string{"*"}) // That rule is valid, and leaves out internal addresses.
		proxy = &egress.Proxy{
			Rules: internet, Resolver: l.hub.Resolver, Dialer: l.hub.Dialer,
			// The calls that cause these connections are in their sessions' logs.
			Record: func(context.Context, egress.Decision) error { return nil },
		}
		if proxy.Dialer == nil {
			proxy.Upstream = http.ProxyFromEnvironment
		}
		t.base.Proxy = http.ProxyURL(&url.URL{Scheme: "http", Host: "egress.invalid"})
		t.base.OnProxyConnectResponse = func(_ context.Context, _ *url.URL, _ *http.Request, r *http.Response) error { return web.Refusal(r) }
	}
	t.base.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		if proxy != nil {
			near, far := net.Pipe()
			go proxy.ServeConn(life, far)
			return near, nil
		}
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &ownedConn{conn, context.AfterFunc(life, func() { conn.Close() })}, nil
	}
	return t, nil
}

// ownedConn ends with its transport, whichever stream it carries then.
type ownedConn struct {
	net.Conn
	release func() bool
}

func (c *ownedConn) Close() error {
	c.release()
	return c.Conn.Close()
}

// overHTTP tries streamable HTTP with and without a handshake, and then the older SSE transport.
func (c *connection) overHTTP(t *transport) error {
	t.fail = c.end
	client, address, kind := &http.Client{Transport: t}, t.endpoint.String(), c.link.Server.Type
	legacy := paced{&mcp.SSEClientTransport{Endpoint: address, HTTPClient: client, MaxEventSize: maxMessage}}
	if kind == SSE {
		return c.greet(legacy, handshakeVersion)
	}
	// The handshake opens a stream that does not heed its context.
	defer context.AfterFunc(c.life, t.close)()
	streamable := &mcp.StreamableClientTransport{Endpoint: address, HTTPClient: client, MaxEventSize: maxMessage}
	err := c.greet(streamable, handshakeVersion)
	refusal := t.lastRefusal() //nolint:bodyclose // It has no body.
	if err != nil && refusal != nil && slices.Contains([]int{http.StatusBadRequest, http.StatusNotFound, http.StatusMethodNotAllowed}, refusal.StatusCode) {
		if c.greet(streamable, "") == nil || kind == "" && c.greet(legacy, handshakeVersion) == nil {
			return nil
		}
	}
	return err
}

func (t *transport) lastRefusal() *http.Response {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.refusal
}

func (t *transport) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Scheme != t.endpoint.Scheme || !strings.EqualFold(r.URL.Host, t.endpoint.Host) {
		return nil, problem.New(problem.Forbidden, "it points to another site, %s://%s: if you trust that, put it in the url", r.URL.Scheme, r.URL.Host)
	}
	if r.Context().Value(deliveryKey{}) == nil && t.fail != nil {
		defer t.unasked.Add(-1)
		if t.unasked.Add(1) > maxUnanswered {
			t.fail(errUnanswered())
			return nil, errUnanswered()
		}
	}
	noteDelivery(r.Context())
	resp, token, err := t.send(r, "")
	if err == nil && resp.StatusCode == http.StatusUnauthorized && token != "" && (r.Body == nil || r.GetBody != nil) {
		resp.Body.Close()
		if r = r.Clone(r.Context()); r.Body != nil {
			if r.Body, err = r.GetBody(); err != nil {
				return nil, err
			}
		}
		resp, _, err = t.send(r, token)
	}
	if err != nil {
		return nil, err
	}
	if resp.StatusCode >= http.StatusBadRequest {
		return t.refused(r, resp)
	}
	resp.Body = intake.Body(r.Context(), resp.Body)
	if strings.HasPrefix(resp.Header.Get("Content-Type"), "text/event-stream") {
		resp.Body = schema.NarrowEvents(resp.Body)
	} else {
		resp.Body = schema.Narrow(http.MaxBytesReader(nil, resp.Body, maxMessage))
	}
	if t.fail != nil {
		resp.Body = watchedBody{resp.Body, t.fail}
	}
	return resp, nil
}

// watchedBody reports a message that is past a limit.
type watchedBody struct {
	io.ReadCloser
	fail func(error)
}

func (b watchedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if _, long := errors.AsType[*http.MaxBytesError](err); long {
		err = problem.New(problem.TooLarge, "a message exceeds %d MiB", maxMessage>>20)
	}
	if problem.CodeOf(err) == problem.TooLarge {
		b.fail(err)
	}
	return n, err
}

// send returns the login's token too, if it has sent that. It does not send one that was rejected.
func (t *transport) send(r *http.Request, rejected string) (_ *http.Response, token string, err error) {
	r = r.Clone(r.Context())
	for name, value := range t.link.Server.Headers {
		r.Header.Set(name, value)
	}
	if r.Header.Get("Authorization") == "" && !t.anonymous {
		if token, err = t.accessToken(r.Context(), rejected); err != nil {
			return nil, "", err
		} else if token != "" {
			r.Header.Set("Authorization", "Bearer "+token)
		}
	}
	resp, err := t.base.RoundTrip(r)
	return resp, token, err
}

// refused turns the answers that call for a new session or a login into errors that say so.
func (t *transport) refused(r *http.Request, resp *http.Response) (*http.Response, error) {
	body, _ := io.ReadAll(io.LimitReader(resp.Body, maxRefusal)) // The status says enough.
	resp.Body.Close()
	resp.Body = io.NopCloser(bytes.NewReader(body))
	if r.Method != http.MethodPost && t.link.Server.Type != SSE {
		return resp, nil
	}
	t.mu.Lock()
	t.refusal = &http.Response{StatusCode: resp.StatusCode, Header: resp.Header, Body: http.NoBody}
	t.mu.Unlock()
	status, inSession := resp.StatusCode, r.Header.Get("Mcp-Session-Id") != ""
	switch scopes := missingScopes(resp); {
	// Many servers answer 400 where the protocol asks for 404.
	case inSession && (status == http.StatusNotFound || status == http.StatusBadRequest && bytes.Contains(bytes.ToLower(body), []byte("session id"))):
		return nil, errSessionGone
	case status == http.StatusUnauthorized && t.hasOwnAuthorization():
		return nil, problem.New(problem.Forbidden, "it refused its Authorization header")
	case status == http.StatusUnauthorized:
		return nil, t.link.errLogin("it wants a login")
	case len(scopes) > 0 && !t.anonymous && !t.hasOwnAuthorization():
		return nil, errors.Join(t.link.want(r.Context(), scopes), t.link.errLogin("it wants the scopes "+strings.Join(scopes, " ")))
	case status == http.StatusForbidden:
		return nil, problem.New(problem.Forbidden, "the request was refused: %s", bytes.TrimSpace(body))
	}
	return resp, nil
}

func (t *transport) hasOwnAuthorization() bool {
	for name := range t.link.Server.Headers {
		if strings.EqualFold(name, "Authorization") {
			return true
		}
	}
	return t.endpoint.User != nil
}
