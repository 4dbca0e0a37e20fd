//go:build linux

package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"flint.example/flint/internal/model"
	"flint.example/flint/internal/model/modeltest"
)

// callMark starts a message that has the mock's model call a tool: the tool's name and its arguments follow.
const callMark = "Call the tool "

// growthMock is a model, a web page, a search engine, a git server and an MCP server, whose answers grow with n.
type growthMock struct {
	*httptest.Server
	mux *http.ServeMux

	mu       sync.Mutex
	called   time.Time // guarded by mu
	returned time.Time // guarded by mu
	result   string    // guarded by mu
}

func newGrowthMock(n int) *growthMock {
	mux := http.NewServeMux()
	m := &growthMock{mux: mux}
	mux.Handle("POST /v1/chat/completions", modeltest.Handler(m.reply))
	for path, page := range map[string][2]string{
		"/v1/models": {"application/json", `{"data":[«1 {"id":"m%"},»{"id":"scripted"}]}`},
		"/search":    {"application/json", `{"results":[«1 {"title":"T%","url":"https://example.com/%","content":"word"},»{"title":"T","url":"https://example.com"}]}`},
		"/page": {"text/html", `<title>Page</title><input id=q><button id=b onclick="«1 console.log(%);»">Log</button>` +
			`«5 <h2>Part %</h2><p>Some <b>words</b> and <a href="/page?%">a link</a>.<ul><li>one<li>two</ul>»<table>«5 <tr><td>%<td>cell»</table>`},
	} {
		body := fill(page[1], n, 0, nil)
		mux.HandleFunc("GET "+path, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", page[0])
			_, _ = io.WriteString(w, body) // A client that has left fails its own action.
		})
	}
	tools := mcp.NewServer(&mcp.Implementation{Name: "mock"}, nil)
	for i := range n / 4 {
		mcp.AddTool(tools, &mcp.Tool{Name: fmt.Sprint("t", i), Description: "Answers."}, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "answered"}}}, nil, nil
		})
	}
	mux.Handle("/mcp", mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return tools }, &mcp.StreamableHTTPOptions{Stateless: true}))
	m.Server = httptest.NewServer(mux)
	return m
}

func (m *growthMock) serveRepositories(dir string) {
	m.mux.Handle("/git/", &cgi.Handler{Path: "/usr/bin/git", Args: []string{"http-backend"}, Root: "/git", Env: []string{"GIT_PROJECT_ROOT=" + dir, "GIT_HTTP_EXPORT_ALL=1"}})
}

func (m *growthMock) reply(_ context.Context, req *model.Request) modeltest.Turn {
	m.mu.Lock()
	defer m.mu.Unlock()
	turn := modeltest.Turn{Text: "Done.", Usage: model.Usage{Input: 100, Output: 10}}
	// Flint may add notes after a message, so all that follows the model's last reply counts.
	for i := len(req.Messages) - 1; i >= 0 && req.Messages[i].Role != model.Assistant; i-- {
		for _, part := range req.Messages[i].Parts {
			switch call, ok := strings.CutPrefix(part.Text, callMark); {
			case part.Result != nil:
				m.returned, m.result = time.Now(), part.Result.Text
			case ok:
				name, arguments, _ := strings.Cut(call, " ")
				turn.Text, turn.Calls = "", []modeltest.Call{{Name: name, Arguments: arguments}}
				m.called, m.returned, m.result = time.Now(), time.Time{}, ""
			case strings.Contains(part.Text, "Propose the edits."):
				turn.Text = fmt.Sprintf(`{"rationale":"Why","edits":[{"op":"create","kind":"memory","name":"m%d","content":"word"}]}`, time.Now().UnixNano())
			}
		}
	}
	return turn
}

// lastCall returns the result of the model's last call and the time until it came. A call that ends the turn has none, and counts until now.
func (m *growthMock) lastCall() (string, time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.returned.IsZero() {
		return "", time.Since(m.called)
	}
	return m.result, m.returned.Sub(m.called)
}
