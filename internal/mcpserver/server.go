// Package mcpserver owns Flint as an MCP server: sandboxes, kernels and agents as tools. Each tool
// calls the HTTP API as its caller, so it can do just what that caller's token can.
package mcpserver

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"flint.example/flint/internal/schema"
	"flint.example/flint/internal/tool"
)

const (
	// maxRequest bounds one message from a client.
	maxRequest = 32 << 20
	// pulse is how often a slow call reports progress, which keeps clients from giving up on it.
	pulse = 5 * time.Second

	instructions = "Flint runs commands, Python and AI agents in isolated sandboxes whose files last. " +
		"Create a sandbox and pass its id to the other sandbox tools; delete it when you are done."
)

// caller is in the context of each call.
type caller struct {
	api API
	// present ends when nobody is left to read the answer.
	present context.Context
}

type callerKey struct{}

func newServer(version string) *mcp.Server {
	s := mcp.NewServer(&mcp.Implementation{Name: "flint", Title: "Flint", Version: version}, &mcp.ServerOptions{
		Instructions: instructions, Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}},
	})
	addSandboxTools(s)
	addSessionTools(s)
	return s
}

// Handler serves streamable HTTP to requests that have been authenticated. It keeps no session, so
// each request acts as its own token, and a restart costs a client nothing.
func Handler(version string, apiOf func(*http.Request) API) http.Handler {
	s := newServer(version)
	// The HTTP API has checked the request's host and origin.
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return s },
		&mcp.StreamableHTTPOptions{Stateless: true, DisableLocalhostProtection: true, MaxRequestBodyBytes: maxRequest})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Body = schema.Narrow(r.Body)
		handler.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), callerKey{}, caller{apiOf(r), r.Context()})))
	})
}

// Serve speaks to one client over a pair of streams, until it hangs up or ctx ends.
func Serve(ctx context.Context, version string, api API, in io.ReadCloser, out io.WriteCloser) error {
	transport := &mcp.IOTransport{Reader: schema.Narrow(in), Writer: out, MaxLineLength: maxRequest}
	if err := newServer(version).Run(context.WithValue(ctx, callerKey{}, caller{api, ctx}), transport); ctx.Err() == nil {
		return err
	}
	return nil
}

// add makes a tool of a function. Its schema is derived from In.
func add[In any](s *mcp.Server, t mcp.Tool, run func(context.Context, API, In) (*mcp.CallToolResult, error)) {
	mcp.AddTool(s, &t, func(ctx context.Context, r *mcp.CallToolRequest, in In) (*mcp.CallToolResult, any, error) {
		who := ctx.Value(callerKey{}).(caller)
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		defer context.AfterFunc(who.present, stop)()
		if token := r.Params.GetProgressToken(); token != nil {
			go beat(ctx, r.Session, token)
		}
		result, err := run(ctx, who.api, in)
		return result, nil, err
	})
}

func beat(ctx context.Context, session *mcp.ServerSession, token any) {
	for began, tick := time.Now(), time.Tick(pulse); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		if session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: token, Progress: time.Since(began).Seconds()}) != nil {
			return
		}
	}
}

// structured returns an answer both as structured content and as its text.
func structured(answer object, err error) (*mcp.CallToolResult, error) {
	if err != nil {
		return nil, err
	}
	raw, err := marshal(answer)
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: string(raw)}}, StructuredContent: json.RawMessage(raw)}, err
}

func plain(text string) *mcp.CallToolResult {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}
}

// marshal leaves <, > and & as they are, for a model to read.
func marshal(value any) ([]byte, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSpace(out.Bytes()), err
}

// shorten cuts the middle out of those texts of an answer that are too long for a model.
func shorten(answer object, keys ...string) {
	for _, key := range keys {
		var text string
		if json.Unmarshal(answer[key], &text) == nil {
			var kept tool.Capture
			_, _ = kept.Write([]byte(text)) // A Capture takes anything.
			answer[key], _ = marshal(kept.String())
		}
	}
}

func reads() *mcp.ToolAnnotations { return &mcp.ToolAnnotations{ReadOnlyHint: true} }
