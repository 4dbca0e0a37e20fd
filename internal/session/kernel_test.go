package session_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"flint.example/flint/internal/gate"
	"flint.example/flint/internal/model"
	"flint.example/flint/internal/problem"
	"flint.example/flint/internal/sandbox"
	"flint.example/flint/internal/sandbox/native"
	"flint.example/flint/internal/session"
	"flint.example/flint/internal/session/sessiontest"
	"flint.example/flint/internal/session/transcript"
	"flint.example/flint/internal/testenv"
)

func startRLM(t *testing.T, c config, o session.Options) *user {
	t.Helper()
	t.Parallel()
	if testenv.Program(t, "/usr/bin/python3"); (native.Driver{}).Check(sandbox.Served) != nil {
		testenv.Lacks(t, "the native driver cannot run here")
	}
	return start(t, c, session.NewOptions{Agent: "rlm", Options: o})
}

func py(code string) []any { return []any{"python", "code", code} }

// cell returns all that a user's cell shows.
func (u *user) cell(code string) string {
	u.t.Helper()
	text, _ := must(u.RunCell(u.Ctx, u.id, session.Cell{Code: code}))(u.t).Render()
	return strings.TrimSpace(text)
}

func TestKernelForksAndRewindsWithItsFiles(t *testing.T) {
	u := startRLM(t, config{Script: direct}, session.Options{})
	u.do(py("x = [1]; write('f', 'one')"))
	u.do(py("x.append(2); write('f', 'two')"))
	u.cell("x.append(3); write('f', 'three')")
	const show = "print(x, read('f'))"
	for at, want := range map[session.Point]string{{}: "[1, 2, 3] three", {AtTurn: new(1)}: "[1] one"} {
		fork := &user{u.Runtime, t, must(u.Fork(u.Ctx, u.id, session.ForkOptions{Point: at}, ""))(t).ID}
		if got := fork.cell(show + "; x.clear()"); !strings.HasPrefix(got, want) && !strings.HasSuffix(got, want) {
			t.Errorf("the fork has %q, want %q", got, want)
		}
	}
	contains(t, u.cell(show), "[1, 2, 3] three")
	must(u.Rewind(u.Ctx, u.id, session.Point{AtTurn: new(1)}))(t)
	contains(t, u.do(py(show)), "[1] one")
	u.Stop(0)

	u = u.restarted(config{Script: direct})
	if v := must(u.Variables(u.Ctx, u.id))(t).Items; len(v) != 1 || v[0].Name != "x" {
		t.Errorf("variables %+v", v)
	}
	contains(t, u.cell(show), "[1] one")
}

func TestVariablesOutlastTheHidingOfANewSecret(t *testing.T) {
	testenv.Program(t, "/usr/bin/python3")
	o := onFolder(t, "native")
	o.Agent = "rlm"
	check(t, os.CopyFS(o.Folder, files(".gitignore", ".env")))
	u := start(t, config{Local: true, Script: direct}, o)
	u.do(py("x = 'kept'"))
	check(t, os.CopyFS(o.Folder, files(".env", "SECRET=hunter2")))
	contains(t, u.do(py("print([x, open('.env').read()])")), "['kept', '']")
}

func TestHostCallsCrossTheGate(t *testing.T) {
	var m recorder
	u := startRLM(t, config{Script: m.play(func(_ int, req *model.Request) turn { return direct(context.Background(), req) })},
		session.Options{Ask: []string{"progress_note"}})
	receipt := u.send(do(py("progress_note('x')")), "")
	u.event(0, "approval.requested")
	check(t, u.Decide(u.Ctx, u.id, u.info().Approvals[0].ID, session.Decision{Reason: "not now"}))
	contains(t, u.wait(receipt).Text, "HostError", "not now")
	contains(t, u.cell("host('harness_share', 'workspace', 'prompt', 'x', 'y')"), "HostError")
	contains(t, u.cell("host('python', '1')"), "HostError")
	contains(t, u.cell("harness_upsert('memory', 'm', 'text'); harness_list()[0]['name'], metrics()['turns'], goal_get()"), "('m', 1, None)")
	contains(t, strings.Join(u.stored("host.call"), "\n"), `"name":"harness_upsert","arguments":{"value":{`)
	first := m.all()[0]
	if contains(t, first.System, "`llm_query_batched(prompts, model=None)`", "`spawn(name, prompt, model=None,"); len(first.Tools) != 1 {
		t.Errorf("the model is offered %v", first.Tools)
	}

	if r := u.say(do(py("done({'n': 2**64})"), sh("never"))); string(r.Data) != `{"n":18446744073709551616}` && string(r.Data) != `{"n": 18446744073709551616}` || r.Steps != 1 {
		t.Errorf("got %+v", r)
	}
	if r := u.say(do(py("done('plain')"))); r.Text != "plain" || r.Typed() {
		t.Errorf("got %+v", r)
	}
	typed := session.Message{Text: do(py("done('no')"), py("done(7)")), Manner: transcript.Manner{Result: json.RawMessage(`{"type":"integer"}`)}}
	if r := u.wait(must(u.Send(u.Ctx, u.id, typed, ""))(t)); string(r.Data) != "7" {
		t.Errorf("got %+v", r)
	}
}

func TestQueriesFromGatherAndThreadsRunInParallel(t *testing.T) {
	var together atomic.Pointer[sync.WaitGroup]
	u := startRLM(t, config{Script: func(_ context.Context, req *model.Request) turn {
		together.Load().Done()
		together.Load().Wait()
		return turn{Text: strings.ToUpper(req.Messages[0].Text()), Usage: stepUsage}
	}}, session.Options{})
	for _, code := range []string{
		"import asyncio\nlist(await asyncio.gather(*[llm_query(x) for x in 'abc']))",
		"from concurrent.futures import ThreadPoolExecutor\nlist(ThreadPoolExecutor(3).map(llm_query, 'abc'))",
		"llm_query_batched(list('abc'))",
	} {
		together.Store(new(sync.WaitGroup))
		together.Load().Add(3)
		contains(t, u.cell(code), "['A', 'B', 'C']")
	}
	if got := u.info().Usage.Input; got != 9*stepUsage.Input {
		t.Errorf("%d tokens in", got)
	}
}

func TestBatchKeepsWhatItsBudgetHasPaidFor(t *testing.T) {
	u := startRLM(t, config{Script: func(context.Context, *model.Request) turn {
		return turn{Text: "y", Usage: model.Usage{Input: 1000, Output: 10}}
	}},
		session.Options{Budget: gate.Budget{Tokens: 10_000}})
	contains(t, u.cell("llm_query_batched(['x' * 3000] * 100).count('y')"), "9\n", "91 of 100 queries have no answer", "budget")
}

func TestBatchKeepsTheAnswersThatFitInAResult(t *testing.T) {
	// A NUL takes six bytes as JSON.
	answer := strings.Repeat("\x00", 1<<20)
	u := startRLM(t, config{Script: func(context.Context, *model.Request) turn { return turn{Text: answer} }}, session.Options{})
	contains(t, u.cell("llm_query_batched(['x'] * 11).count(None)"), "1\n", "1 of 11 queries have no answer", "at most 64 MiB")
}

func TestBatchesShareTheirPlaces(t *testing.T) {
	var asking atomic.Int64
	u := startRLM(t, config{Script: func(context.Context, *model.Request) turn {
		crowded := asking.Add(1) > 16
		defer asking.Add(-1)
		time.Sleep(200 * time.Millisecond) // Another batch has the time to begin.
		return turn{Text: fmt.Sprint(crowded)}
	}}, session.Options{})
	contains(t, u.cell("import asyncio\nset(sum(await asyncio.gather(*[llm_query_batched(['x'] * 16) for _ in range(3)]), []))"), "{'false'}")
}

func TestAnswerOverFiftyMegabytesFromCode(t *testing.T) {
	var largest atomic.Int64
	u := startRLM(t, config{Script: func(ctx context.Context, req *model.Request) turn {
		raw, _ := json.Marshal(req)
		for old := largest.Load(); int64(len(raw)) > old && !largest.CompareAndSwap(old, int64(len(raw))); old = largest.Load() {
		}
		if req.System != "" {
			return direct(ctx, req)
		}
		_, found, _ := strings.Cut(req.Messages[0].Text(), "The password is ")
		return turn{Text: fmt.Sprintf("%.9s.", found), Usage: stepUsage}
	}}, session.Options{})
	u.cell("lines = ['Nothing of note happened on that day in the town.'] * 1_050_000\nlines[777_777] = 'The password is swordfish'\nwrite('big.txt', '\\n'.join(lines)); del lines")
	r := u.say(do(
		py("lines = read('big.txt').splitlines(); sum(map(len, lines))"),
		py("answers = llm_query_batched(['Any password?\\n' + '\\n'.join(lines[i:i+1000]) for i in range(0, len(lines), 1000)])\ndone(max(answers, key=len))")))
	if r.Text != "swordfish." || largest.Load() > 64_000 || r.Usage.Input != 1052*stepUsage.Input {
		t.Errorf("the largest request had %d bytes; result %+v", largest.Load(), r)
	}
}

func TestChildrenHaveKernelsOfTheirOwn(t *testing.T) {
	u := startRLM(t, config{Script: direct}, session.Options{})
	child := do(py("write('shared', 'x'); mine = 1; done('secret' in globals())"))
	u.cell(fmt.Sprintf("secret = 1; h = spawn('kid', %q)", child))
	contains(t, u.cell("r = collect(h); r['status'], r['result'], read('shared'), 'mine' in globals()"), "('done', False, 'x', False)")
	contains(t, u.cell(fmt.Sprintf("send_message('kid', %q); collect([h])[0]['result']", do(py("done(mine + 1)")))), "2")
}

func TestCancelInterruptsACellAndKeepsTheNamespace(t *testing.T) {
	u := startRLM(t, config{Script: direct}, session.Options{})
	receipt := u.send(do(py("x = 5; progress_note('in')\nwhile True: pass")), "")
	u.event(0, "progress.note")
	check(t, u.Cancel(u.Ctx, u.id))
	u.ends(u.wait(receipt), transcript.Cancelled, "cancelled")
	contains(t, u.cell("x"), "5")

	virtual := must(u.Create(u.Ctx, session.NewOptions{}, ""))(t)
	_, err := u.RunCell(u.Ctx, virtual.ID, session.Cell{Code: "1"})
	refused(t, err, problem.Invalid, "use the driver native")
}

func TestCompactionNamesTheVariablesThatRemain(t *testing.T) {
	var m recorder
	steps := []turn{}
	for i := range 8 {
		steps = append(steps, turn{Text: fmt.Sprintf("```python\nv%d = %d\n```", i, i)})
	}
	u := startRLM(t, config{Script: m.turns(append(steps, turn{Text: "```python\ncompact_run()\n```"}, turn{Text: "the notes"}, turn{Text: "ok"})...)}, session.Options{})
	u.expect("go", "ok")
	contains(t, m.last(), "the notes", "still holds: v0 (int), v1 (int)")
}

func TestAModelsTablesAreKeptForPeople(t *testing.T) {
	u := startRLM(t, config{Script: direct}, session.Options{})
	u.do(py("[1]"), py("class T:\n def _repr_html_(self): return 'a table'\nT()"))
	if shown := u.stored("cell.displayed"); len(shown) != 1 || !strings.Contains(shown[0], `"text/html":"a table"`) {
		t.Errorf("got %v", shown)
	}
}

func TestFencedCode(t *testing.T) {
	var m recorder
	u := startRLM(t, config{Script: m.turns(
		turn{Text: "Let me see.\r\n```python\r\nx = 6\r\n```\r\nand\n```Python\nprint(x * 7)\n```"}, turn{Text: "It is:\n```text\n42\n```"},
		calls(bash("true")), turn{Text: "Use\n```python\nimport os\n```"},
	)}, session.Options{Manner: transcript.Manner{Model: sessiontest.NoTools}})
	u.expect("go", "It is:\n```text\n42\n```")
	if contains(t, m.last(), "Output:\n42"); strings.Contains(m.last(), "call python") || m.all()[1].Tools != nil {
		t.Errorf("a model without tools got %s", m.last())
	}
	// The answer of a model that calls tools is only an answer.
	must(u.Configure(u.Ctx, u.id, session.Options{Manner: transcript.Manner{Model: "test/other"}}))(t)
	u.expect("again", "Use\n```python\nimport os\n```")
}

func TestGoalIsWokenByABackgroundCommand(t *testing.T) {
	var m recorder
	u := startRLM(t, config{Script: m.turns(
		turn{Text: "```python\njob = bash('until [ -e go ]; do sleep 0.01; done', background=True)\n```"}, turn{Text: "waiting"},
		turn{Text: "```python\ngoal_complete(str(job.poll()))\n```"}, turn{Text: "bye"},
	)}, session.Options{})
	must(u.SetGoal(u.Ctx, u.id, session.GoalChange{Objective: "x"}))(t)
	if u.event(0, "result"); u.info().Turns != 1 {
		t.Error("the goal went on while its command ran")
	}
	if u.cell("write('go', '')"); u.goalEnds(transcript.GoalComplete).Reason != "0" {
		t.Errorf("got %s", m.last())
	}
}

func BenchmarkCell(b *testing.B) {
	r := sessiontest.Start(b, config{Script: direct})
	info, err := r.Create(r.Ctx, session.NewOptions{Agent: "rlm"}, "")
	for err == nil && b.Loop() {
		_, err = r.RunCell(r.Ctx, info.ID, session.Cell{Code: "1 + 1"})
	}
	if err != nil {
		b.Fatal(err)
	}
}

func TestACellsTimeStandsWhileAPersonDecides(t *testing.T) {
	const seconds = 5
	u := startRLM(t, config{Script: direct}, session.Options{Ask: []string{"progress_note"}})
	u.cell("metrics()")
	receipt := u.send(do(append(py("progress_note('x'); print(6 * 7)"), "timeout", seconds)), "")
	u.event(0, "approval.requested")
	<-time.After(seconds*time.Second + 200*time.Millisecond) // The person takes longer than the cell may.
	approvals := u.info().Approvals
	if len(approvals) != 1 {
		t.Fatalf("the question is gone: %s", u.wait(receipt).Text)
	}
	check(t, u.Decide(u.Ctx, u.id, approvals[0].ID, session.Decision{Allow: true}))
	contains(t, u.wait(receipt).Text, "42")
}
