package durable_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"flint.example/flint/internal/actor"
	"flint.example/flint/internal/auth"
	"flint.example/flint/internal/blob"
	"flint.example/flint/internal/durable"
	"flint.example/flint/internal/journal"
	"flint.example/flint/internal/journal/journaltest"
	"flint.example/flint/internal/problem"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// node stands for one process on a data folder.
type node struct {
	*durable.Service
	t       testing.TB
	ctx     context.Context
	journal *journal.Journal
	stop    func()
}

func start(t testing.TB, dir string, serving bool, classes ...durable.Class) *node {
	j, err := journaltest.Open(t, dir, blob.Open(dir+"/blobs"))
	if err != nil {
		t.Fatal(err)
	}
	system := actor.NewSystem(j, slog.New(slog.NewTextHandler(t.Output(), nil)))
	n := &node{Service: durable.New(system), t: t, ctx: auth.With(t.Context(), auth.Admin), journal: j}
	n.stop = sync.OnceFunc(func() {
		system.Close(n.ctx)
		j.Close()
	})
	for _, class := range classes {
		if err := n.Add(class); err != nil {
			t.Fatal(err)
		}
	}
	system.Start(serving)
	t.Cleanup(n.stop)
	return n
}

// call returns the result of "METHOD PARAMS", or the code and the text of its error.
func (n *node) call(name, call string) string {
	method, params, _ := strings.Cut(call, " ")
	result, err := n.Call(n.ctx, name, durable.Request{Method: method, Params: json.RawMessage(params)}, "")
	if err != nil {
		return fmt.Sprint(problem.CodeOf(err), ": ", err)
	}
	return string(result)
}

// expect takes calls, each followed by how its outcome starts.
func (n *node) expect(name string, script ...string) {
	n.t.Helper()
	for step := range slices.Chunk(script, 2) {
		if got := n.call(name, step[0]); !strings.HasPrefix(got, step[1]) {
			n.t.Errorf("%.100s gave %.200s, want %s", step[0], got, step[1])
		}
	}
}

func TestMethods(t *testing.T) {
	dir := t.TempDir()
	n := start(t, dir, true)
	long := func(n int) string { return `"` + strings.Repeat("<", n) + `"` }
	n.expect("a",
		`put {"key":"b/1","value":{"x": 1}}`, `null`, `put {"key":"b/2","value":null}`, `null`, `put {"key":"c","value":"é"}`, `null`,
		`list {"prefix":"b/"}`, `[{"key":"b/1","value":{"x":1}},{"key":"b/2","value":null}]`,
		`list {"after":"b/1","limit":1}`, `[{"key":"b/2","value":null}]`,
		`delete {"key":"b/1"}`, `true`, `delete {"key":"b/1"}`, `false`, `get {"key":"b/1"}`, `null`,
		`increment {"key":"n","value":9223372036854775806}`, `9223372036854775806`, `increment {"key":"n"}`, `9223372036854775807`,
		`increment {"key":"n"}`, `conflict`, `increment {"key":"n","value":0}`, `9223372036854775807`,
		`increment {"key":"c"}`, `conflict`, `increment {"key":"m","value":1.5}`, `invalid`,
		`put {"key":"k"}`, `invalid`, `put {"value":1}`, `invalid`, `put {"key":"k","valeu":1}`, `invalid`,
		`put {"key":"k","value":`+long(256<<10)+`}`, `too-large`,
		`put {"key":"k","value":`+strings.Repeat("[", 9000)+strings.Repeat("]", 9000)+`}`, `invalid`,

		`checkpoint {"label":"empty"}`, `{"label":"empty","version":0}`,
		`setState {"value":{"a":{"b":1,"c":2},"n":0.10000000000000000001,"gone":1}}`, `{"seq":2,"version":1}`,
		`checkpoint {"label":"one"}`, `{"label":"one","version":1}`,
		`setState {"value":{"a":{"b":null,"d":{"e":null}},"gone":null}}`, `{"seq":4,"version":2}`,
		`getState`, `{"state":{"a":{"c":2,"d":{}},"n":0.10000000000000000001},"version":2,"seq":4}`,
		`setState {"value":[1]}`, `invalid`, `setState`, `invalid`,
		`setState {"value":{"big":"`+strings.Repeat("x", 600<<10)+`"}}`, `{"seq":5`,
		`setState {"value":{"more":"`+strings.Repeat("x", 600<<10)+`"}}`, `too-large`,
		`restore {"label":"empty"}`, `{"seq":6,"version":4}`, `getState`, `{"state":{},`,
		`restore {"label":"one"}`, `{"seq":7,"version":5}`, `restore {"label":"two"}`, `not-found`,
		`deleteCheckpoint {"label":"empty"}`, `true`, `append {"name":"said","value":"hi"}`, `{"seq":9}`,
		`setAlarm {"at":"2999-01-01T00:00:00+01:00"}`, `{"key":"default","at":"2998-12-31T23:00:00Z"}`,
		`setAlarm {}`, `invalid`, `setAlarm {"delayMs":9223372036854775807}`, `invalid`,
	)
	n.expect("keyed",
		`setState {"key":"a","value":{"b":1}}`, `{"seq":1`, `setState {"key":"c","value":2}`, `{"seq":2`, `setState {"key":"a"}`, `invalid`,
		`setState {"key":"c","value":null}`, `{"seq":3`, `getState`, `{"state":{"a":{"b":1}},`,
	)
	n.expect("a/b", `get {"key":"k"}`, `invalid`)
	n.stop()
	start(t, dir, true).expect("a",
		`getState`, `{"state":{"a":{"b":1,"c":2},"gone":1,"n":0.10000000000000000001},"version":5,"seq":10}`,
		`listCheckpoints`, `[{"label":"one","version":1,"time":`, `listAlarms`, `[{"key":"default"`,
		`deleteAlarm`, `true`, `listAlarms`, `[]`, `list`, `[{"key":"b/2","value":null},{"key":"c","value":"é"},{"key":"n"`,
	)
}

func TestAFailedCallLeavesNothingAndHarmsNoOther(t *testing.T) {
	n := start(t, t.TempDir(), true)
	var calls sync.WaitGroup
	for i := range 300 {
		calls.Go(func() {
			_, err := n.Do(n.ctx, "a", func(ctx context.Context, o *durable.Object) (any, error) {
				if _, err := n.Builtin("increment", map[string]string{"key": "n"})(ctx, o); err != nil {
					return nil, err
				}
				if _, err := o.SetState(map[string]int{fmt.Sprint(i): i}); i%3 == 0 {
					return nil, errors.Join(err, o.Keys().Put(fmt.Sprint("k", i), i))
				} else if i%3 == 1 {
					panic("boom")
				}
				return nil, errors.New("no")
			})
			if (err == nil) != (i%3 == 0) {
				t.Errorf("call %d: %v", i, err)
			}
		})
	}
	calls.Wait()
	info, err := n.Get(n.ctx, "a")
	if keys := strings.Count(n.call("a", `list {"prefix":"k"}`), "key"); err != nil || info.Version != 100 || keys != 100 {
		t.Errorf("%d keys, %+v, %v", keys, info, err)
	}
	n.expect("a", `get {"key":"n"}`, "100")
}

func TestProcessesTakeTurnsWithAnActor(t *testing.T) {
	dir := t.TempDir()
	var calls sync.WaitGroup
	nodes := []*node{start(t, dir, true), start(t, dir, false), start(t, dir, false)}
	for _, n := range nodes {
		calls.Go(func() {
			for range 20 {
				if got := n.call("a", `increment {"key":"n"}`); strings.Contains(got, ":") {
					t.Error(got)
				}
			}
		})
	}
	calls.Wait()
	nodes[0].expect("a", `get {"key":"n"}`, "60")
	if err := nodes[1].Delete(nodes[1].ctx, "a"); err != nil {
		t.Error(err)
	}
	nodes[0].expect("a", `get {"key":"n"}`, "null")
}

func TestAnAlarmIsTriedSevenTimesAndThenShownAsFailed(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		var tries []string
		begun := time.Now()
		n := start(t, dir, true, durable.Class{Name: "clock", Alarm: func(_ context.Context, o *durable.Object, a durable.Alarm) error {
			if err := o.Keys().Put(a.Key, a.Value); a.Key == "good" {
				return err
			}
			tries = append(tries, time.Since(begun).String())
			return errors.New("it is broken")
		}})
		n.expect("clock:a", `setAlarm {"key":"bad","delayMs":1000}`, `{`, `setAlarm {"key":"good","delayMs":1000,"value":7}`, `{`)
		for e, err := range n.Events(n.ctx, "clock:a", 0) {
			if err != nil {
				t.Fatal(err)
			} else if e.Type == "alarm.failed" && !strings.Contains(string(e.JSON), "retryAt") {
				break
			}
		}
		if got := strings.Join(tries, " "); got != "1s 3s 7s 15s 31s 1m3s 2m7s" {
			t.Errorf("it was tried at %s", got)
		}
		n.expect("clock:a", `list`, `[{"key":"good","value":7}]`,
			`listAlarms`, `[{"key":"bad","at":"2000-01-01T00:02:07Z","state":"failed","failures":7,"error":"it is broken"}]`)

		// An idle actor is nobody's, and so is in nobody's memory.
		time.Sleep(time.Minute)
		var holder string
		if err := n.journal.DB().QueryRow(`SELECT holder FROM actors`).Scan(&holder); err != nil || holder != "" {
			t.Errorf("it is held by %q: %v", holder, err)
		}
	})
}

// BenchmarkReload loads an actor that has left memory, and reads its state.
func BenchmarkReload(b *testing.B) {
	for _, events := range []int{100, 100_000} {
		n := start(b, b.TempDir(), false)
		for i := range events / 50 {
			if _, err := n.Do(n.ctx, "a", func(_ context.Context, o *durable.Object) (_ any, err error) {
				for k := 0; k < 50 && err == nil; k++ {
					_, err = o.SetState(map[string]int{fmt.Sprint(k): i})
				}
				return nil, err
			}); err != nil {
				b.Fatal(err)
			}
		}
		b.Run(fmt.Sprint(events), func(b *testing.B) {
			for b.Loop() {
				if info, err := n.Get(n.ctx, "a"); err != nil || info.Seq != int64(events) {
					b.Fatal(info, err)
				}
			}
		})
	}
}

func TestLargeCallsThatWaitAreBoundedTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, release := start(t, t.TempDir(), false), make(chan struct{})
		var calls sync.WaitGroup
		for range 2 {
			calls.Go(func() {
				if _, err := n.DoSized(n.ctx, "a", 64<<20, func(context.Context, *durable.Object) (any, error) { return <-release, nil }); err != nil {
					t.Error(err)
				}
			})
			synctest.Wait()
		}
		large := `put {"key":"k","value":"` + strings.Repeat("v", 20<<10) + `"}`
		n.expect("a", large, "busy: 64 MiB of calls wait")
		close(release)
		calls.Wait()
		n.expect("a", large, "null")
	})
}
