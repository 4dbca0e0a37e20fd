package isolate

import (
	"encoding/json"
	"os"
	"os/signal"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	// sharedHeapBytes bounds a call that runs beside others, and maxHeapBytes one that runs alone.
	sharedHeapBytes, maxHeapBytes = 64 << 20, 384 << 20
	// heapPerStack is how many times as large as its stack a call's heap may be.
	heapPerStack = 6
	// maxIdleBytes bounds the heap that a worker keeps after a call.
	maxIdleBytes  = 16 << 20
	checkInterval = 20 * time.Millisecond
	// exitOutgrown is the status of a worker whose call has passed its bound on memory. Go gives it for
	// the overflow of a stack.
	exitOutgrown = 2
)

// serve answers calls until the parent closes the pipe or dies.
func serve[In, Out any](limit time.Duration, run func(In) Out) {
	// A terminal sends Ctrl-C to the whole process group, and the parent may go on.
	signal.Ignore(os.Interrupt)
	requests, answers := json.NewDecoder(os.Stdin), encoder(os.Stdout)
	for {
		var r request[In]
		if requests.Decode(&r) != nil {
			os.Exit(0)
		}
		debug.SetMaxStack(int(r.HeapBytes / heapPerStack))
		// Garbage is collected before it could count against the call.
		debug.SetMemoryLimit(r.HeapBytes)
		done := make(chan struct{})
		go watch(limit, r.HeapBytes, done)
		out := run(r.In)
		close(done)
		if answers.Encode(out) != nil {
			os.Exit(1)
		}
		if heapBytes() > maxIdleBytes {
			debug.FreeOSMemory()
		}
	}
}

func heapBytes() int64 {
	heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	metrics.Read(heap)
	return int64(heap[0].Value.Uint64())
}

// watch ends the process if a call passes its bounds, which so hold without a parent too.
func watch(limit time.Duration, maxBytes int64, done <-chan struct{}) {
	for deadline := time.Now().Add(limit); ; {
		select {
		case <-done:
			return
		case now := <-time.After(checkInterval):
			if now.After(deadline) {
				os.Exit(1)
			} else if heapBytes() > maxBytes {
				os.Exit(exitOutgrown)
			}
		}
	}
}
