package mcpclient_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"flint.example/flint/internal/testenv"
)

func TestNoProcessOutlivesItsServer(t *testing.T) {
	testenv.Program(t, "setsid")
	s := stdio(t)
	// A wrapper that stays, as npx does, and that ignores a polite request.
	s.Command, s.Args = "sh", []string{"-c", `trap "" TERM; "$0"; sleep 300`, s.Command}
	changed := s
	changed.WaitSeconds = 20
	for how, end := range map[string]func(*world){
		"close":  func(w *world) { w.MCP.Close() },
		"reload": func(w *world) { check(t, w.MCP.Configure(servers{"fix": changed}, "")) },
	} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			w := open(t, servers{"fix": s})
			pids := []string{w.call("fix", "pid"), w.call("fix", "daemon")}
			alive := func(pid string) bool {
				stat, err := os.ReadFile("/proc/" + pid + "/stat")
				return err == nil && !strings.Contains(string(stat), ") Z ")
			}
			if !alive(pids[0]) || !alive(pids[1]) {
				t.Fatal(pids)
			}
			end(w)
			for tick := time.Tick(10 * time.Millisecond); alive(pids[0]) || alive(pids[1]); <-tick {
				check(t, w.ctx.Err())
			}
		})
	}
}

func TestAProgramThatAsksAndDoesNotRead(t *testing.T) {
	t.Parallel()
	w := open(t, servers{"fix": stdio(t)})
	contains(t, w.call("fix", "flood"), "error: ", "without reading their answers")
}
