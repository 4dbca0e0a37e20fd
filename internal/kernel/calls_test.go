//go:build unix

package kernel_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"flint.example/flint/internal/intake"
	"flint.example/flint/internal/kernel"
	"flint.example/flint/internal/model"
)

func TestHostFunctions(t *testing.T) {
	t.Parallel()
	type key struct{}
	s := open(t, granting(func(ctx context.Context, name string, args json.RawMessage) (json.RawMessage, error) {
		switch name {
		case "fail":
			return nil, errors.New("no such city")
		case "who":
			return json.Marshal(ctx.Value(key{}))
		}
		return args, nil
	}, "echo z a", "fail x", "who x", "list path", "mcp.get-it x"))
	s.want("echo(1, 'é')", "{'z': 1, 'a': 'é'}")
	s.want("host('echo', None, a=None)", "{'z': None}")
	s.want("list((1,)), host('list', 'p'), mcp_get_it({2})", "([1], {'path': 'p'}, {'x': [2]})")
	s.want("try: fail(1)\nexcept HostError as e: r = str(e)\nr", "'no such city'")
	says(t, s.try("help(echo)"), "About echo.", "a (optional)")
	says(t, s.try("help(bash)"), "background")
	says(t, s.try("echo(1, 2, 3)"), "TypeError: echo(z, a) got 3")
	says(t, s.try("echo(object())"), "no JSON form")
	says(t, s.try("host('other')"), "other is not granted")
	says(t, s.try("import flint_kernel.wire as w; w.request('call', 'other', {})"), `"other" is not granted`)
	says(t, s.cell(context.WithValue(t.Context(), key{}, "alice"), kernel.Cell{Code: "who(1)"}), "alice")

	s.want("big = 'ab\\n' * 3_000_000\necho(big)['z'] == big", "True")
	says(t, s.try(fmt.Sprintf("echo('x' * %d)", kernel.MaxCallBytes)), "HostError", "the limit is")
	says(t, s.try("echo([0] * 1_000_000)"), "HostError", "JSON values")

	s.want("echo = 5", "")
	s.want("echo", "5")
	s.want("del echo", "")
	s.want("echo(1)", "{'z': 1}")
}

func TestGrantsChangeBetweenCells(t *testing.T) {
	t.Parallel()
	tools := []model.Tool{{Name: "first"}}
	s := open(t, func(s *session) { s.config.Host, s.config.Functions = echo, func() []model.Tool { return tools } })
	s.want("kept = first; first()", "{}")
	tools = nil
	says(t, s.try("first()"), "NameError")
	says(t, s.try("kept()"), "not granted")
}

// meeting returns a host function whose calls return only once so many are in progress.
func meeting(size int) hostFunc {
	var mu sync.Mutex
	present, all := 0, make(chan struct{})
	return func(ctx context.Context, _ string, args json.RawMessage) (json.RawMessage, error) {
		mu.Lock()
		met := all
		if present++; present == size {
			close(all)
			present, all = 0, make(chan struct{})
		}
		mu.Unlock()
		select {
		case <-met:
			var a struct{ X json.RawMessage }
			err := json.Unmarshal(args, &a)
			return a.X, err
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func TestCallsRunInParallel(t *testing.T) {
	t.Parallel()
	s := open(t, granting(meeting(3), "meet x"))
	s.want("import asyncio\nfrom asyncio import gather\nfrom concurrent.futures import *", "")
	for _, code := range []string{
		"await asyncio.gather(meet(0), host('meet', 1), meet(x=2))",
		"await gather(*[meet(i) for i in range(3)])",
		"await gather(*map(meet, range(3)))",
		"tasks = [meet(i) for i in range(3)]\nawait gather(*tasks)",
		"tasks = []\nfor i in range(3): tasks.append(meet(i))\nawait gather(*tasks)",
		"tasks = {i: meet(i) for i in range(3)}\nawait gather(*tasks.values())",
		"a, b, c = meet(0), meet(1), meet(2)\nawait gather(a, b, c)",
		"tasks = [asyncio.create_task(meet(i)) for i in range(3)]\n[await t for t in tasks]",
		"sorted([await t for t in asyncio.as_completed([meet(i) for i in range(3)])])",
		"async def one(i): return await meet(i)\nasync def main(): return await gather(*(one(i) for i in range(3)))\nasyncio.run(main())",
		"await gather(*[asyncio.to_thread(meet, i) for i in range(3)])",
		"def start(i): return meet.aio(i)\nawait gather(*[start(i) for i in range(3)])",
		"with ThreadPoolExecutor(3) as pool: r = list(pool.map(meet, range(3)))\nr",
		"with ThreadPoolExecutor(3) as pool: r = sorted(f.result() for f in as_completed([pool.submit(meet, i) for i in range(3)]))\nawait asyncio.sleep(0, r)",
		// Calls whose results are not awaited block, also beside those that are.
		"write('n', '0 1 2')\nwords = read('n').split()\nawait gather(*[meet(int(read('n').split()[int(w)])) for w in words])",
	} {
		s.want(code, "[0, 1, 2]")
	}
}

func TestCallsAreBoundedAndEndWithTheirCell(t *testing.T) {
	t.Parallel()
	var running atomic.Int64
	started, ended, meet := make(chan struct{}, 2), make(chan struct{}, 2), meeting(2)
	s := open(t, func(s *session) { s.config.Calls = 2 }, granting(func(ctx context.Context, name string, args json.RawMessage) (json.RawMessage, error) {
		if n := running.Add(1); n > 2 {
			t.Errorf("%d calls ran at once", n)
		}
		defer running.Add(-1)
		switch name {
		case "hang":
			started <- struct{}{}
			<-ctx.Done()
			ended <- struct{}{}
			return nil, ctx.Err()
		case "started":
			<-started
			return nil, nil
		case "ended":
			<-ended
			return nil, nil
		}
		return meet(ctx, name, args)
	}, "meet x", "hang x", "started x", "ended x"))
	s.want("import asyncio, concurrent.futures as cf\npool = cf.ThreadPoolExecutor(20)\nsum(pool.map(meet, range(200)))", "19900")
	s.want("task = asyncio.create_task(hang(1))\nawait started(1)\ntask.cancel()\nawait ended(1)", "")
	s.want("future = pool.submit(hang, 1)\nstarted(1)", "")
	if running.Load() != 0 {
		t.Error("a call outlived its cell")
	}
	says(t, s.try("future.result()"), "HostError")
}

func TestHelpers(t *testing.T) {
	t.Parallel()
	var calls []string
	s := open(t, granting(func(_ context.Context, name string, args json.RawMessage) (json.RawMessage, error) {
		calls = append(calls, name+string(args))
		return json.RawMessage(map[string]string{
			"spawn": `{"id":"c1","name":"a"}`, "collect": `[{"id":"c1","name":"a","status":"done","result":"ok"}]`,
		}[name]), nil
	}, "spawn name prompt model agent fork", "collect ids timeout", "done value", "edit path oldText newText replaceAll"))
	s.want(`write('d/a.txt', '\ufeffé\r\n'); write('b', b'\xe9'); write('c', read('b')); read('d/a.txt'), read('c', binary=True), ls()`, `('é\r\n', b'\xe9', ['b', 'c', 'd/'])`)
	says(t, s.want("r = bash('echo a; echo b >&2; exit 3'); r, r.exit_code", `('a\nb\n', 3)`), "exit code 3")
	s.want("len(bash('head -c 5000000 /dev/zero'))", "5000000")
	s.want("bash('sleep 600 & echo left')", `'left\n'`)
	says(t, s.try("bash('sleep 600', timeout=0.05)"), "TimeoutError")
	s.want("job = bash('echo 1; echo 2; sleep 600', background=True)\nwhile '2' not in job.output(): job.wait(0.01)\njob.poll(), job.tail(1)", `(None, '2\n')`)
	s.want("other = bash('sleep 600', background=True); other.kill(); other.poll()", "137")
	s.want("h = spawn('a', 'Go.')", "")
	s.restart()
	s.want("job.output(), job.poll(), r.exit_code", `('1\n2\n', 137, 3)`)
	s.want("collect(h).result, collect([h], 2)[0]['status'], collect([])", "('ok', 'done', [])")
	s.want("done(None); edit('/b', 'x', 'y')", "")
	want := `spawn{"name":"a","prompt":"Go."} collect{"ids":["c1"]} collect{"ids":["c1"],"timeout":2} done{"value":null} edit{"path":"/b","oldText":"x","newText":"y"}`
	if got := strings.Join(calls, " "); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestLargeResultsTakeTurns(t *testing.T) {
	t.Parallel()
	all := meeting(6)
	s := open(t, granting(func(ctx context.Context, name string, _ json.RawMessage) (json.RawMessage, error) {
		brief, stop := context.WithTimeout(ctx, time.Second)
		defer stop()
		placed := intake.Wait(brief, 2<<20) == nil
		return all(ctx, name, fmt.Appendf(nil, `{"x":%t}`, placed))
	}, "large x"))
	// The second round has the places that the first has given up.
	s.want("import asyncio\nsums = []\nfor _ in range(2): sums.append(sum(await asyncio.gather(*[large(i) for i in range(6)])))\nsums", "[4, 4]")
}
