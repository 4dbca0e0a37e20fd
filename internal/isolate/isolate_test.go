package isolate

import (
	"context"
	"errors"
	"os"
	"runtime"
	"sync"
	"testing"
	"time"
)

type report struct{ PID, Variables int }

var (
	patient = New("patient", time.Minute, behave)
	hasty   = New("hasty", 50*time.Millisecond, behave)
	// greedy holds over half of all the memory for a while, and says from when to when.
	greedy = New("greedy", time.Minute, func(struct{}) [2]time.Time {
		hoard, from := make([]byte, maxHeapBytes*2/3), time.Now()
		time.Sleep(25 * checkInterval)
		runtime.KeepAlive(hoard)
		return [2]time.Time{from, time.Now()}
	})
)

func behave(how string) report {
	var hoard [][]byte
	for how == "hoard" || how == "stall" {
		if time.Sleep(time.Millisecond); how == "hoard" {
			hoard = append(hoard, make([]byte, 16<<20))
		}
	}
	if how == "recurse" {
		return report{PID: behave(how).PID + len(hoard)}
	}
	return report{os.Getpid(), len(os.Environ())}
}

func TestAFewWorkersServeManyCallsWithoutTheEnvironment(t *testing.T) {
	seen := make([]report, 50)
	var calls sync.WaitGroup
	for i := range seen {
		calls.Go(func() {
			var err error
			if seen[i], err = patient.Call(t.Context(), "report"); err != nil {
				t.Error(err)
			}
		})
	}
	calls.Wait()
	workers := map[int]bool{}
	for _, r := range seen {
		if workers[r.PID] = true; r.PID == os.Getpid() || r.Variables > 1 || len(workers) > maxWorkers {
			t.Fatalf("%+v, of %d workers", r, len(workers))
		}
	}
}

func TestACostlyCallLosesOnlyItsWorker(t *testing.T) {
	for how, f := range map[string]*Func[string, report]{"recurse": patient, "hoard": patient, "stall": hasty} {
		if _, err := f.Call(t.Context(), how); !errors.Is(err, ErrTooCostly) {
			t.Errorf("%s: %v", how, err)
		}
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	if _, err := patient.Call(ctx, "stall"); !errors.Is(err, context.DeadlineExceeded) {
		t.Error(err)
	}
	if _, err := patient.Call(t.Context(), "report"); err != nil {
		t.Error(err)
	}
}

func TestCallsThatNeedMuchMemoryTakeTurns(t *testing.T) {
	var held [2][2]time.Time
	var calls sync.WaitGroup
	for i := range held {
		calls.Go(func() {
			var err error
			if held[i], err = greedy.Call(t.Context(), struct{}{}); err != nil {
				t.Error(err)
			}
		})
	}
	calls.Wait()
	if held[0][0].Before(held[1][1]) && held[1][0].Before(held[0][1]) {
		t.Errorf("both held their memory at once: %v", held)
	}
}
