// Package isolate owns the worker processes in which libraries parse untrusted text. Go can neither
// interrupt a goroutine nor survive the overflow of its stack, but it can lose a process. A worker
// is this same executable with an empty environment, and serves many calls.
package isolate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime/debug"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// maxWorkers bounds the processes of one function.
	maxWorkers = 4
	// idleTime is how long a worker waits for another call.
	idleTime = time.Minute
)

// ErrTooCostly reports that a call used up its time, stack or memory.
var ErrTooCostly = errors.New("it is nested too deeply, or takes too much time or memory to parse")

// errOutgrown is the ErrTooCostly of a call that more memory may help.
var errOutgrown = fmt.Errorf("%w", ErrTooCostly)

// Func is a function that runs in workers. In and Out travel as JSON.
type Func[In, Out any] struct {
	name  string
	limit time.Duration
	// places has one for each worker. A call that runs alone takes them all.
	places *semaphore.Weighted
	idle   chan *worker
}

// request is a call as a worker gets it.
type request[In any] struct {
	In        In
	HeapBytes int64
}

// New must initialise a package-level variable: in a worker that was started for this name it
// serves run and never returns. The limit is the time that one call may take.
func New[In, Out any](name string, limit time.Duration, run func(In) Out) *Func[In, Out] {
	name = "flint-worker-" + name
	if len(os.Args) == 1 && os.Args[0] == name {
		serve(limit, run)
	}
	return &Func[In, Out]{name: name, limit: limit, places: semaphore.NewWeighted(maxWorkers), idle: make(chan *worker, maxWorkers)}
}

// Call runs the function when a worker is free. A call that outgrows sharedHeapBytes is run once more,
// alone and with maxHeapBytes.
func (f *Func[In, Out]) Call(ctx context.Context, in In) (out Out, err error) {
	if out, err = f.try(ctx, 1, request[In]{in, sharedHeapBytes}); errors.Is(err, errOutgrown) {
		// This process's garbage may fill the room that the worker needs.
		debug.FreeOSMemory()
		out, err = f.try(ctx, maxWorkers, request[In]{in, maxHeapBytes})
	}
	return out, err
}

func (f *Func[In, Out]) try(ctx context.Context, places int64, r request[In]) (out Out, err error) {
	if err := f.places.Acquire(ctx, places); err != nil {
		return out, err
	}
	defer f.places.Release(places)
	w, err := f.take()
	if err != nil {
		return out, fmt.Errorf("start %s: %w", f.name, err)
	}
	limited, cancel := context.WithTimeout(ctx, f.limit)
	defer cancel()
	spare := context.AfterFunc(limited, w.kill)
	if err = encoder(w.requests).Encode(r); err == nil {
		err = json.NewDecoder(w.answers).Decode(&out)
	}
	if spare() && err == nil {
		w.retire = time.AfterFunc(idleTime, w.end)
		f.idle <- w
		return out, nil
	}
	w.end()
	if ctx.Err() != nil {
		return out, ctx.Err()
	} else if w.cmd.ProcessState.ExitCode() == exitOutgrown {
		return out, errOutgrown
	}
	return out, ErrTooCostly
}

// encoder leaves markup as it is, which escaped takes up to six times the room.
func encoder(w io.Writer) *json.Encoder {
	e := json.NewEncoder(w)
	e.SetEscapeHTML(false)
	return e
}

func (f *Func[In, Out]) take() (*worker, error) {
	for {
		select {
		case w := <-f.idle:
			if w.retire.Stop() {
				return w, nil
			}
		default:
			return start(f.name)
		}
	}
}

type worker struct {
	cmd      *exec.Cmd
	requests io.Writer
	answers  io.Reader
	// retire ends an idle worker. Whoever stops it in time owns the worker.
	retire *time.Timer
}

func start(name string) (*worker, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	w := &worker{cmd: &exec.Cmd{Path: self, Args: []string{name}, Env: []string{}}}
	if w.requests, err = w.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	if w.answers, err = w.cmd.StdoutPipe(); err != nil {
		return nil, err
	}
	return w, w.cmd.Start()
}

// kill fails only if the worker has ended already.
func (w *worker) kill() { _ = w.cmd.Process.Kill() }

func (w *worker) end() {
	w.kill()
	_ = w.cmd.Wait()
}
