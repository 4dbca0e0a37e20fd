package factory

import (
	"encoding/json"
	"runtime"
	"testing"

	"flint.example/flint/internal/project"
	"flint.example/flint/internal/project/formula"
	"flint.example/flint/internal/session"
	"flint.example/flint/internal/session/transcript"
)

func TestAResultWithoutItsTextHoldsNoOutput(t *testing.T) {
	const size = 8 << 20
	live := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // Pools take two.
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before := live()
	text, err := json.Marshal(session.Outcome{Stdout: make([]byte, size)})
	if err != nil {
		t.Fatal(err)
	}
	ended := &StepEnded{}
	if err := ended.read(&project.State{Run: &formula.Template{}}, &session.Report{Ended: transcript.Ended{Text: string(text)}}); err != nil {
		t.Fatal(err)
	}
	ended.Text = ""
	if held := live() - before; held > size/2 {
		t.Errorf("it holds %d bytes", held)
	}
	runtime.KeepAlive(ended)
}
