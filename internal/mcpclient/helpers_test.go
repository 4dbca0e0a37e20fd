package mcpclient_test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"flint.example/flint/internal/actor"
	"flint.example/flint/internal/app"
	"flint.example/flint/internal/auth"
	"flint.example/flint/internal/journal"
	"flint.example/flint/internal/journal/storetest"
	"flint.example/flint/internal/mcpclient"
	"flint.example/flint/internal/model"
	"flint.example/flint/internal/model/modeltest"
	"flint.example/flint/internal/session"
	"flint.example/flint/internal/session/transcript"
	"flint.example/flint/internal/testenv"
)

const key = "sesame/0123456789"

// TestMain makes the test binary a server on stdio when a test starts it as one.
func TestMain(m *testing.M) {
	if os.Getenv("FIXTURE") == "" {
		os.Exit(m.Run())
	}
	if os.Getenv("FIXTURE") == "noisy" {
		fmt.Println("\ufeff[INFO] a banner where none belongs")
	}
	_ = fixture().Run(context.Background(), &mcp.StdioTransport{})
}

type object = map[string]any

func text(s string) *mcp.CallToolResult {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: s}}}
}

func offer(s *mcp.Server, name, description string, run func(context.Context, *mcp.CallToolRequest) *mcp.CallToolResult) {
	s.AddTool(&mcp.Tool{Name: name, Description: description, InputSchema: object{"type": "object"}},
		func(ctx context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return run(ctx, r), nil
		})
}

func echo(_ context.Context, r *mcp.CallToolRequest) *mcp.CallToolResult {
	return text(r.Params.Name + " got " + string(r.Params.Arguments))
}

func fixture() *mcp.Server {
	s := mcp.NewServer(&mcp.Implementation{Name: "fixture", Version: "1"}, nil)
	cancelled := make(chan struct{})
	type request = *mcp.CallToolRequest
	for name, run := range map[string]func(context.Context, request) *mcp.CallToolResult{
		"echo": echo, "delete_all": echo, "delete_one": echo,
		"env":  func(context.Context, request) *mcp.CallToolResult { return text(strings.Join(os.Environ(), "\n")) },
		"pid":  func(context.Context, request) *mcp.CallToolResult { return text(fmt.Sprint(os.Getpid())) },
		"big":  func(context.Context, request) *mcp.CallToolResult { return text(strings.Repeat("x", 5<<20) + "end") },
		"huge": func(context.Context, request) *mcp.CallToolResult { return text(strings.Repeat("x", 33<<20)) },
		"wide": func(context.Context, request) *mcp.CallToolResult {
			return &mcp.CallToolResult{StructuredContent: json.RawMessage("[" + strings.Repeat("0,", 1_000_000) + "0]")}
		},
		"flood": func(context.Context, request) *mcp.CallToolResult {
			// The shell stops this process, so that no answer is read.
			pings := exec.Command("sh", "-c", `kill -STOP $PPID; seq 20000 | sed 's/.*/{"jsonrpc":"2.0","id":&,"method":"ping"}/'; kill -CONT $PPID`)
			pings.Stdout = os.Stdout
			return text(fmt.Sprint(pings.Run()))
		},
		"id": func(context.Context, request) *mcp.CallToolResult {
			result := text(`{"id":9007199254740993}`)
			result.StructuredContent = json.RawMessage(`{"id":9007199254740993}`)
			return result
		},
		"fail": func(context.Context, request) *mcp.CallToolResult {
			return &mcp.CallToolResult{IsError: true, Content: []mcp.Content{
				&mcp.TextContent{Text: "no such thing"}, &mcp.ImageContent{MIMEType: "image/png", Data: []byte("not a picture")},
			}}
		},
		"crash": func(context.Context, request) *mcp.CallToolResult {
			fmt.Fprintln(os.Stderr, "dying with", os.Getenv("API_KEY"))
			os.Exit(3)
			return nil
		},
		"daemon": func(context.Context, request) *mcp.CallToolResult {
			pid, _ := exec.Command("sh", "-c", "setsid sleep 300 >/dev/null 2>&1 & echo $!").Output()
			return text(strings.TrimSpace(string(pid)))
		},
		"slow": func(ctx context.Context, r request) *mcp.CallToolResult {
			_ = r.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: r.Params.GetProgressToken(), Message: "halfway", Progress: 1, Total: 2})
			<-ctx.Done()
			close(cancelled)
			return text("late")
		},
		"await_cancel": func(context.Context, request) *mcp.CallToolResult {
			<-cancelled
			return text("slow was cancelled")
		},
		"grow": func(context.Context, request) *mcp.CallToolResult {
			offer(s, "grown", "", echo)
			return text("growing")
		},
	} {
		offer(s, name, "", run)
	}
	var busy atomic.Int32
	s.AddTool(&mcp.Tool{Name: "busy", InputSchema: object{"type": "object"}}, func(context.Context, request) (*mcp.CallToolResult, error) {
		return nil, &jsonrpc.Error{Code: -32003, Message: fmt.Sprint("refusal ", busy.Add(1))}
	})
	return s
}

func stdio(t testing.TB) mcpclient.Server {
	testenv.Program(t, "bash")
	self, err := os.Executable()
	check(t, err)
	return mcpclient.Server{Command: self, Env: map[string]string{"FIXTURE": "noisy", "API_KEY": "${THE_KEY}", "GORACE": "atexit_sleep_ms=0"}}
}

var check = testenv.Must

func contains(t testing.TB, got any, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if absent, negated := strings.CutPrefix(part, "!"); strings.Contains(fmt.Sprint(got), absent) == negated {
			t.Errorf("want %q in: %.3000s", part, fmt.Sprint(got))
		}
	}
}

type servers = map[string]mcpclient.Server

// world is a Flint whose model, over HTTP, takes a message as calls of the form `tool {arguments}`,
// apart by " ;; ", and answers with the last result.
type world struct {
	*app.App
	t   testing.TB
	ctx context.Context

	mu    sync.Mutex
	last  *model.Request // guarded by mu
	notes []string       // guarded by mu
}

func (w *world) obey(_ context.Context, req *model.Request) (turn modeltest.Turn) {
	w.mu.Lock()
	w.last = req
	w.mu.Unlock()
	var steps []string
	for _, m := range req.Messages {
		if result := m.Parts[0].Result; result != nil {
			steps, turn.Text = steps[min(len(steps), 1):], cmp.Or(result.Text, "(nothing)")
		} else if m.Role == model.User {
			steps = strings.Split(m.Text(), " ;; ")
		}
	}
	if len(steps) > 0 {
		name, arguments, _ := strings.Cut(steps[0], " ")
		return modeltest.Turn{Calls: []modeltest.Call{{Name: name, Arguments: cmp.Or(arguments, "{}")}}}
	}
	return turn
}

func open(t testing.TB, given servers, files ...string) *world {
	return openWith(t, app.Config{MCPServers: given}, files...)
}

func openWith(t testing.TB, c app.Config, files ...string) *world {
	w := &world{t: t}
	provider := httptest.NewServer(modeltest.Handler(w.obey))
	t.Cleanup(provider.Close)
	variables := map[string]string{"FLINT_DATA": t.TempDir(), "FLINT_MODEL": "openai-compatible/a", "OPENAI_COMPATIBLE_BASE_URL": provider.URL, "THE_KEY": key, "FLINT_WARM_SANDBOXES": "0"}
	project := fstest.MapFS{}
	for i := 0; i < len(files); i += 2 {
		project[".flint/"+files[i]] = &fstest.MapFile{Data: []byte(files[i+1])}
	}
	var err error
	variables["FLINT_DATABASE_URL"] = storetest.DatabaseFor(t, variables["FLINT_DATA"])
	w.App, err = app.Open(t.Context(), app.Config{
		Env: app.ProgramEnv(func(name string) string { return variables[name] }, nil), ProjectFS: project, MCPServers: c.MCPServers, Tools: c.Tools,
		Serving: true, Attended: true, Log: slog.New(slog.DiscardHandler), Note: func(note string) {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.notes = append(w.notes, note)
		},
	})
	check(t, err)
	var stop context.CancelFunc
	w.ctx, stop = context.WithTimeout(auth.With(context.Background(), auth.Admin), time.Minute)
	t.Cleanup(func() {
		stop()
		w.Close(0)
	})
	return w
}

// as returns the context of a user with just these permissions.
func (w *world) as(workspace string, permissions ...auth.Permission) context.Context {
	return auth.With(w.ctx, auth.Principal{User: "bob", Workspace: workspace, Permissions: permissions})
}

func (w *world) session(o session.NewOptions, granted ...string) string {
	w.t.Helper()
	o.MCP = granted
	info, err := w.Sessions.Create(w.ctx, o, "")
	check(w.t, err)
	return info.ID
}

func (w *world) send(id, message string) session.Receipt {
	w.t.Helper()
	receipt, err := w.Sessions.Send(w.ctx, id, session.Message{Text: message}, "")
	check(w.t, err)
	return receipt
}

func (w *world) wait(id string, receipt session.Receipt) string {
	w.t.Helper()
	result, err := w.Sessions.Wait(w.ctx, id, receipt)
	check(w.t, err)
	if result.Status != transcript.Done {
		return fmt.Sprint(result.Status, result.Error)
	}
	return result.Text
}

func (w *world) say(id, message string) string {
	w.t.Helper()
	return w.wait(id, w.send(id, message))
}

// shown returns the tools and the system prompt of the last request.
func (w *world) shown() (shown string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, t := range w.last.Tools {
		shown += fmt.Sprintf("<%s> %s\n", t.Name, t.Schema)
	}
	return shown + w.last.System
}

func (w *world) journal(id string) (all string) {
	check(w.t, w.Sessions.Export(w.ctx, id, func(e *journal.Event) error {
		all += e.Type + " " + string(e.Body) + "\n"
		return nil
	}))
	return all
}

// first sends a message once it follows the session, and returns the first such event that comes of it.
func first[B actor.Body](w *world, id, message string) (body B, receipt session.Receipt) {
	w.t.Helper()
	for e, err := range w.Sessions.Events(w.ctx, id, 0) {
		check(w.t, err)
		if message != "" {
			receipt, message = w.send(id, message), ""
		}
		decoded, err := e.Body()
		check(w.t, err)
		if body, ok := decoded.(B); ok && (e.Seq == 0 || e.Seq > receipt.After) {
			return body, receipt
		}
	}
	return body, receipt
}

func (w *world) call(server, tool string) string {
	result, err := w.MCP.Call(w.ctx, server, mcpclient.Invocation{Tool: tool})
	if err != nil {
		return "error: " + err.Error()
	}
	return result.Text
}
