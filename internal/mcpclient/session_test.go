package mcpclient_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"flint.example/flint/internal/auth"
	"flint.example/flint/internal/mcpclient"
	"flint.example/flint/internal/sandbox"
	"flint.example/flint/internal/sandbox/native"
	"flint.example/flint/internal/session"
	"flint.example/flint/internal/session/transcript"
	"flint.example/flint/internal/testenv"
)

type options = session.NewOptions

func overHTTP(t *testing.T, s *mcp.Server) mcpclient.Server {
	return served(t, streamable(s))
}

func served(t testing.TB, handler http.Handler) mcpclient.Server {
	web := httptest.NewServer(handler)
	t.Cleanup(web.Close)
	return mcpclient.Server{URL: web.URL + "/mcp"}
}

func TestPolicyHoldsByEveryWay(t *testing.T) {
	s := overHTTP(t, fixture())
	s.Policy = map[string]mcpclient.Policy{"Delete_*": "Deny", "delete_one": "ask"}
	w := open(t, servers{"Fix": s, "other": s})
	id := w.session(options{Options: session.Options{Ask: []string{"Fix__p*"}}}, "FIX")
	contains(t, w.say(id, `fix__echo {"a":1}`), `echo got {"a":1}`)
	contains(t, w.shown(), "<fix__echo>", "<fix__delete_one>", "!delete_all", "!other__", "!mcp_call")
	contains(t, w.journal(id), `tool.call {"id":`, `"name":"fix__echo"`)
	for _, refused := range []string{
		"fix__delete_all", "fix__DELETE_ALL", "other__echo", `mcp_call {"server":"other","tool":"echo"}`,
		`mcp_call {"server":"Fix","tool":"delete_all"}`, `mcp_call {"server":"fix","tool":"fix__delete_all"}`,
	} {
		contains(t, w.say(id, refused), "there is no tool", "! got ")
	}
	contains(t, w.say(id, `mcp_call {"server":"fix","tool":" delete_all"}`), "has no tool", "! got ")
	contains(t, w.say(id, `mcp_call {"server":1}`), "takes the strings")
	contains(t, w.say(id, `mcp_call {"server":"fix","tool":"echo","arguments":[1]}`), "a JSON object")
	contains(t, w.say(id, `mcp_call {"server":"fix","tool":"echo","arguments":"{\"a\":2}"}`), `echo got {"a":2}`)
	contains(t, w.say(id, "mcp_list_tools"), "fix delete_one", "!delete_all")
	contains(t, w.say(id, "fix__fail"), "no such thing", "13 bytes of image/png are left out", "Error: ")
	for _, c := range []struct {
		call, name string
		allow      bool
		want       string
	}{
		{"fix__delete_one", "fix__delete_one", true, "delete_one got"},
		{`mcp_call {"server":"fix","tool":"delete_one"}`, "fix__delete_one", false, "refused"},
		{"fix__pid", "fix__pid", false, "refused"},
	} {
		question, receipt := first[*transcript.ApprovalRequested](w, id, c.call)
		check(t, w.Sessions.Decide(w.ctx, id, question.ID, session.Decision{Allow: c.allow}))
		contains(t, question.Name+w.wait(id, receipt), c.name, c.want)
	}
	contains(t, w.call("fix", "delete_all"), "denies")
	_, err := w.MCP.Call(w.as("default", auth.UseMCP), "fix", mcpclient.Invocation{Tool: "delete_one"})
	contains(t, err, "sessions:approve")

	_, err = w.Sessions.Configure(w.ctx, id, session.Options{MCP: []string{}})
	check(t, err)
	contains(t, w.say(id, "fix__echo"), "there is no tool")
}

func TestWhoHoldsWhichServer(t *testing.T) {
	s := overHTTP(t, fixture())
	shared := s
	shared.Shared = true
	w := open(t, servers{"a": s, "b": shared}, "agents/both.md", "---\nmcp: [A, b]\n---", "agents/none.md", "x", "agents/lost.md", "---\nmcp: gone\n---")
	parent := w.session(options{}, "a")
	check(t, w.Sessions.LendMCP(w.ctx, parent, servers{"My Editor": s}))
	for task, want := range map[string]string{
		`"prompt":"a__echo"`: "echo got", `"prompt":"my_editor__echo"`: "echo got", `"prompt":"a__echo","agent":"both"`: "echo got",
		`"prompt":"b__echo","agent":"both"`: "no tool", `"prompt":"a__echo","agent":"none"`: "no tool", `"prompt":"my_editor__echo","agent":"none"`: "no tool",
	} {
		contains(t, task+w.say(parent, "task {"+task+"}"), want)
	}
	contains(t, w.journal(parent), "!"+s.URL)
	contains(t, w.say(w.session(options{}), "my_editor__echo"), "no tool")
	check(t, w.Sessions.LendMCP(w.ctx, parent, nil))
	contains(t, w.say(parent, "my_editor__echo"), "no tool")
	check(t, w.Sessions.LendMCP(w.ctx, parent, servers{"mine": s}))
	check(t, w.Sessions.Delete(w.ctx, parent))
	contains(t, w.say(w.session(options{ID: parent}), "mine__echo"), "no tool")

	create := func(ctx context.Context, agent string, granted ...string) error {
		_, err := w.Sessions.Create(ctx, options{Agent: agent, Options: session.Options{MCP: granted}}, "")
		return err
	}
	check(t, create(w.as("default"), "both"))
	contains(t, create(w.as("default"), "", "a"), "mcp:use")
	contains(t, create(w.ctx, "lost"), `no MCP server "gone"; the servers are: a, b`)
	contains(t, w.MCP.Check(w.as("other"), []string{"b", "a"}), `no MCP server "a"; the servers are: b`)
	contains(t, w.Sessions.LendMCP(w.as("default", auth.UseMCP), parent, servers{"x": {Command: "true"}}), "host:use")
	contains(t, w.Sessions.LendMCP(w.as("default"), parent, servers{"x": s}), "mcp:use")
	agent, err := w.Library.Agent(w.ctx, "both")
	check(t, err)
	contains(t, w.Instances.Admit(w.as("default", auth.WriteAgents), agent), "mcp:use")
}

func TestABadServerCostsOnlyItsOwnTools(t *testing.T) {
	t.Parallel()
	started := filepath.Join(t.TempDir(), "started")
	w := open(t, servers{
		"good":   stdio(t),
		"dead":   {Command: "sh", Args: []string{"-c", `echo "bad key $0" >&2; exit 7`, "${THE_KEY}"}},
		"hung":   {Command: "sh", Args: []string{"-c", `touch "$0"; exec sleep 300`, started}, WaitSeconds: 0.05},
		"absent": {Command: "no-such-program"},
		"unset":  {URL: "http://127.0.0.1/${UNSET}"},
	})
	contains(t, w.say(w.session(options{}), "mcp_list_tools"), "there is no tool")
	if _, err := os.Stat(started); err == nil || strings.Contains(w.shown(), "MCP") {
		t.Fatal("a session without servers has started one, or was told of one")
	}
	id := w.session(options{}, "good", "dead", "hung", "absent", "unset")
	contains(t, w.say(id, "good__echo"), "echo got")
	contains(t, w.shown(), "status 7: bad key ***", "hung has not answered", "no-such-program: not found", "UNSET is not set", "<mcp_list_tools>")
	contains(t, w.say(id, "dead__x"), "status 7")
	w.mu.Lock()
	defer w.mu.Unlock()
	contains(t, w.notes, "dead failed", "hung has not answered", "!"+key)
}

func TestAProgramsCredentialsAndCrashes(t *testing.T) {
	t.Setenv("OTHER_API_KEY", "of-the-host")
	w := open(t, servers{"fix": stdio(t)})
	id := w.session(options{}, "fix")
	contains(t, w.say(id, "fix__env"), "API_KEY=*****", "FIXTURE=noisy", "!of-the-host")
	contains(t, w.call("fix", "busy")+w.call("fix", "busy"), "refusal 1", "refusal 2")
	before := w.say(id, "fix__pid")
	contains(t, w.say(id, "fix__crash"), "may have had effects", "status 3", "dying with ***")
	if after := w.say(id, "fix__pid"); after == before || strings.Contains(after, "Error") {
		t.Errorf("it was %s, and is %s", before, after)
	}
	contains(t, w.say(id, `bash {"command":"env"}`), "HOME", "!API_KEY")
	contains(t, w.journal(id)+w.shown(), "!"+key)
}

func TestLongLines(t *testing.T) {
	t.Parallel()
	for kind, s := range map[string]mcpclient.Server{"stdio": stdio(t), "http": overHTTP(t, fixture())} {
		w := open(t, servers{"fix": s})
		if got := w.say(w.session(options{}, "fix"), "fix__big"); len(got) > 64<<10 || !strings.HasSuffix(got, "end") {
			t.Errorf("%s: the model got %d bytes: %.200s", kind, len(got), got)
		}
		contains(t, w.call("fix", "huge"), "error: ", "exceed")
		contains(t, w.call("fix", "echo"), "echo got")
		contains(t, w.call("fix", "wide"), "error: ", "JSON values")
		contains(t, w.call("fix", "echo"), "echo got")
	}
}

func TestAListOfTooManyValues(t *testing.T) {
	t.Parallel()
	wide := mcp.NewServer(&mcp.Implementation{Name: "wide"}, &mcp.ServerOptions{PageSize: 1})
	for _, name := range []string{"a", "b"} {
		wide.AddTool(&mcp.Tool{Name: name, InputSchema: object{"type": "object", "examples": make([]int, 500_000)}}, nil)
	}
	contains(t, open(t, servers{"wide": overHTTP(t, wide)}).call("wide", "a"), "its list has more than", "JSON values")
}

func TestAListOfEndlessEmptyPages(t *testing.T) {
	t.Parallel()
	endless := fixture()
	endless.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, r mcp.Request) (mcp.Result, error) {
			if list, ok := r.(*mcp.ListToolsRequest); ok {
				return &mcp.ListToolsResult{Tools: []*mcp.Tool{}, NextCursor: list.Params.Cursor + "x"}, nil
			}
			return next(ctx, method, r)
		}
	})
	contains(t, open(t, servers{"endless": overHTTP(t, endless)}).call("endless", "echo"), "more than 100 empty pages")
}

func TestProgressAndCancellation(t *testing.T) {
	for _, s := range []mcpclient.Server{stdio(t), overHTTP(t, fixture())} {
		w := open(t, servers{"fix": s})
		id := w.session(options{}, "fix")
		progress, receipt := first[*transcript.ToolProgress](w, id, "fix__slow")
		contains(t, *progress, "halfway 1 2")
		check(t, w.Sessions.Cancel(w.ctx, id))
		contains(t, w.wait(id, receipt), "cancelled")
		contains(t, w.call("fix", "await_cancel"), "slow was cancelled")
	}
}

func TestASilentCallEnds(t *testing.T) {
	t.Parallel()
	s := overHTTP(t, fixture())
	s.TimeoutSeconds = 2
	w := open(t, servers{"fix": s})
	contains(t, w.call("fix", "slow"), "did not answer in time")
	contains(t, w.call("fix", "await_cancel"), "slow was cancelled")
}

func TestTheToolListChanges(t *testing.T) {
	w := open(t, servers{"fix": stdio(t)})
	id := w.session(options{}, "fix")
	contains(t, w.say(id, "fix__grown"), "has no tool")
	w.say(id, "fix__grow")
	// The server sends its notice a moment after its answer.
	for !strings.Contains(w.shown(), "<fix__grown>") {
		w.say(id, "fix__echo")
	}
	contains(t, w.say(id, "fix__grown"), "grown got")
}

func TestAwkwardNamesAndSchemas(t *testing.T) {
	s := mcp.NewServer(&mcp.Implementation{Name: "x"}, nil)
	names := []string{"calendar.updateEvent", "calendar_updateEvent", strings.Repeat("n", 100) + "a", strings.Repeat("n", 100) + "b"}
	for i, schema := range []string{
		`{"type":"object"}`, `{"type":"object","anyOf":[{"properties":{"left":{}}},{"properties":{"right":{}}}]}`,
		`{"type":"object","properties":{"list":{"type":"array"}}}`, `{"type":"object","properties":{"p":{"$ref":"#/$defs/missing"}},"required":7}`,
	} {
		s.AddTool(&mcp.Tool{Name: names[i], InputSchema: json.RawMessage(schema)},
			func(ctx context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				return echo(ctx, r), nil
			})
	}
	w := open(t, servers{"x": overHTTP(t, s)})
	id := w.session(options{Options: session.Options{Tools: []string{}}}, "x")
	w.say(id, "mcp_list_tools")
	contains(t, w.shown(), `"properties":{}`, `"left"`, `"right"`, `"items"`, "!anyOf", "!$ref", `!"required":7`)
	var answers string
	for _, alias := range regexp.MustCompile(`<(x__[\w-]{1,61})>`).FindAllStringSubmatch(w.shown(), -1) {
		answers += w.say(id, alias[1])
	}
	for _, name := range names {
		contains(t, answers, name+" got")
	}
}

func TestManyToolsAreSearchedFor(t *testing.T) {
	many := mcp.NewServer(&mcp.Implementation{Name: "many"}, &mcp.ServerOptions{PageSize: 100})
	for i := range 500 {
		offer(many, fmt.Sprint("list_things_", i), "List the things of a project.", echo)
	}
	offer(many, "createInvoice", "Bill a customer of a project.", echo)
	w := open(t, servers{"many": overHTTP(t, many), "few": overHTTP(t, fixture())})
	id := w.session(options{}, "many", "few")
	for _, query := range []string{"create invoices", "bill the customer", "many__createInvoice"} {
		best, _, _ := strings.Cut(w.say(id, `mcp_list_tools {"query":"`+query+`"}`), "\n")
		contains(t, best, `"name":"createInvoice"`, "inputSchema")
	}
	contains(t, w.shown(), "<few__echo>", "<mcp_call>", "501 tools", "!<many__")
	contains(t, w.say(id, `mcp_call {"server":"many","tool":"createInvoice"}`), "createInvoice got")
	contains(t, w.say(id, `mcp_list_tools {"server":"none"}`), "yours are: few, many")
}

func TestFromPython(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "/usr/bin/python3")
	if err := (native.Driver{}).Check(sandbox.Served); err != nil {
		testenv.Lacks(t, err.Error())
	}
	s := stdio(t)
	s.Policy = map[string]mcpclient.Policy{"delete_all": "deny", "delete_one": "ask"}
	w := open(t, servers{"fix": s})
	id := w.session(options{Options: session.Options{Tools: []string{"rlm"}}}, "fix")
	for code, want := range map[string]string{
		`[t["name"] for t in mcp_list_tools("fix") if "del" in t["name"]]`: `['delete_one']`,
		`mcp_call("fix", "echo", {"a": 1})`:                                `echo got {`,
		`mcp_call("fix", "id")["id"]`:                                      "9007199254740993",
		`len(mcp_call("fix", "big"))`:                                      fmt.Sprint(5<<20 + 3),
		`mcp_call("fix", "delete_all")`:                                    "there is no tool",
		`mcp_call("fix", "delete_one")`:                                    "needs a person's approval",
		`mcp_call("fix", "fail")`:                                          "no such thing",
	} {
		cell, err := w.Sessions.RunCell(w.ctx, id, session.Cell{Code: code})
		check(t, err)
		contains(t, fmt.Sprint(cell.Result, cell.Error), want)
	}
	contains(t, w.say(id, `python {"code":"mcp_call('fix', 'echo')"}`), "echo got")
	contains(t, w.shown(), "mcp_call(server, tool, arguments)", "await_cancel", "!<fix__")
}
