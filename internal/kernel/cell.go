package kernel

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"flint.example/flint/internal/intake"
	"flint.example/flint/internal/model"
	"flint.example/flint/internal/sandbox"
)

const (
	// signalAfter is how long the process has to take an interrupt by message before it gets a signal.
	signalAfter = 250 * time.Millisecond
	// markBytes is the room beyond a limit for the mark of a cut.
	markBytes = 256
	// A cell's displays are bounded together in size and in number.
	maxDisplayBytes = 8 << 20
	maxDisplays     = 64
	maxDisplayTypes = 32
)

var errTimeout = errors.New("timeout")

// task is a cell or a restore that the process is working on. Its fields are under the process's
// mu until done closes or finish has returned.
type task struct {
	id   int64
	cell Cell
	// done closes at its end, and heard when the process has seen an interrupt.
	done, heard chan struct{}

	out          Outcome
	displayBytes int
	displaysCut  bool

	// serve answers the requests whose op is asks. They run under ctx, which stop ends.
	asks    string
	serve   func(ctx context.Context, name string, args json.RawMessage) ([]byte, error)
	ctx     context.Context
	stop    context.CancelFunc
	calls   sync.WaitGroup
	slots   lock
	large   intake.Group
	cancels map[int64]context.CancelFunc
	// callBytes is what the requests in progress hold.
	callBytes int
}

// stream is what has been printed since the last cell ended.
type stream struct {
	name string
	text []byte
	// cut is set once something has been dropped.
	cut bool
}

func (p *process) begin(ctx context.Context, asks string, cell Cell, serve func(context.Context, string, json.RawMessage) ([]byte, error)) *task {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ids++
	t := &task{
		id: p.ids, cell: cell, done: make(chan struct{}), heard: make(chan struct{}),
		asks: asks, serve: serve, slots: make(lock, p.config.Calls), large: intake.NewGroup(), cancels: map[int64]context.CancelFunc{},
	}
	t.ctx, t.stop = context.WithCancel(context.WithoutCancel(ctx))
	p.task = t
	for _, s := range p.streams {
		if len(s.text) > 0 && cell.Output != nil {
			cell.Output(s.name, string(s.text))
		}
	}
	return t
}

// finish cancels a task's requests and waits for them.
func (p *process) finish(t *task) {
	p.mu.Lock()
	if !closed(t.done) {
		// The process has died, and taken the end of a long output with it.
		for i := range p.streams {
			s := &p.streams[i]
			s.cut = s.cut || len(s.text) >= p.config.OutputBytes*3/4
		}
		p.takeOutput(t)
	}
	p.task = nil
	p.mu.Unlock()
	t.stop()
	t.calls.Wait()
}

func (p *process) print(s *stream, text string) {
	if s.cut || text == "" {
		return
	}
	if room := p.config.OutputBytes + markBytes - len(s.text); len(text) > room {
		text, s.cut = prefix(text, room), true
	}
	s.text = append(s.text, text...)
	if t := p.task; t != nil && t.cell.Output != nil && !closed(t.done) {
		t.cell.Output(s.name, text)
	}
}

func (p *process) takeOutput(t *task) {
	for i, text := range []*string{&t.out.Stdout, &t.out.Stderr} {
		s := &p.streams[i]
		if *text = string(s.text); s.cut {
			*text += cutMark
		}
		*s = stream{name: s.name}
	}
}

// hear takes a report about the task in progress.
func (p *process) hear(t *task, r *report) {
	switch {
	case r.Op == "display":
		t.display(r.Display)
	case r.Op == "cancel" && t.cancels[r.ID] != nil:
		t.cancels[r.ID]()
	case r.Op == "interrupted" && r.ID == t.id && !closed(t.heard):
		close(t.heard)
	case r.Op == "done" && r.ID == t.id:
		p.print(&p.streams[0], r.Stdout)
		p.print(&p.streams[1], r.Stderr)
		p.takeOutput(t)
		limit := p.config.OutputBytes + markBytes
		t.out.Result = shorten(r.Text, limit)
		if e := r.Error; e != nil {
			t.out.Error = &Error{Name: shorten(e.Name, markBytes), Value: shorten(e.Value, limit), Traceback: shorten(e.Traceback, limit)}
		}
		if len(r.Notes) > 0 && (len(r.Notes) > maxNotes*maxNoteBytes || json.Unmarshal(r.Notes, &t.out.Notes) != nil) {
			t.out.Notes = []string{"The kernel's notes cannot be read."}
		}
		if t.cell.Number != 0 {
			p.cells, p.number = p.cells+1, t.cell.Number
			select {
			case p.ran <- struct{}{}:
			default:
			}
		}
		close(t.done)
	}
}

func (t *task) display(raw json.RawMessage) {
	var d Display
	if len(t.out.Displays) == maxDisplays || t.displayBytes+len(raw) > maxDisplayBytes {
		t.displaysCut = true
		return
	}
	t.displayBytes += len(raw)
	if json.Unmarshal(raw, &d) == nil && len(d.Data) <= maxDisplayTypes {
		t.out.Displays = append(t.out.Displays, d)
	}
}

// run runs a cell, and reports whether the process died of it.
func (p *process) run(ctx context.Context, cell Cell, clock *clock) (out Outcome, died bool) {
	ctx, cancel := clock.limit(ctx, cell.Timeout)
	defer cancel()
	changed := p.grant()
	t := p.begin(ctx, "call", cell, p.config.host(p.functions))
	p.send(ctx, order{Op: "run", ID: t.id, Number: cell.Number, Functions: changed}, []byte(cell.Code))
	var stopped error
	select {
	case <-t.done:
	case <-p.gone:
	case <-ctx.Done():
		stopped = context.Cause(ctx)
		p.interrupt(t)
	}
	p.finish(t)
	out, died = t.out, !closed(t.done)
	if t.displaysCut {
		out.Notes = append(out.Notes, fmt.Sprintf("A cell shows at most %d displays, of %d MiB together. The rest are left out.", maxDisplays, maxDisplayBytes>>20))
	}
	why := "The cell was cancelled"
	if errors.Is(stopped, errTimeout) {
		why = fmt.Sprintf("The cell ran past its timeout of %s", cell.Timeout)
	}
	switch {
	case died && stopped != nil:
		out.Error = &Error{Name: Died, Value: why + ", and the Python kernel ended: " + p.cause}
	case died:
		out.Error = &Error{Name: Died, Value: "The Python kernel ended during the cell: " + p.cause}
	case stopped != nil:
		out.Notes = append(out.Notes, why+" and was interrupted. The variables are kept.")
		if out.Error != nil && out.Error.Name == "KeyboardInterrupt" && errors.Is(stopped, errTimeout) {
			out.Error.Name, out.Error.Value = "TimeoutError", why+"."
		}
	}
	if died && p.config.Snapshots != nil {
		out.Notes = append(out.Notes, "The next cell starts a new kernel with the saved variables.")
	}
	return out, died
}

// grant returns the host functions if the process has yet to learn them, and otherwise nil.
func (p *process) grant() []function {
	if p.config.Functions == nil {
		return nil
	}
	tools := p.config.Functions()
	if slices.EqualFunc(tools, p.functions, func(a, b model.Tool) bool {
		return a.Name == b.Name && a.Description == b.Description && bytes.Equal(a.Schema, b.Schema)
	}) {
		return nil
	}
	p.functions = slices.Clone(tools)
	functions := make([]function, len(tools))
	for i, t := range tools {
		functions[i] = function{t.Name, t.Description, string(t.Schema)}
	}
	return functions
}

// interrupt returns when the task or the process has ended.
func (p *process) interrupt(t *task) {
	ctx, cancel := context.WithTimeout(p.life, p.config.Grace)
	defer cancel()
	p.send(ctx, order{Op: "interrupt", ID: t.id}, nil)
	// Only now, so that the cell sees the interrupt before the failure of its calls.
	t.stop()
	for signal := time.After(signalAfter); ; {
		select {
		case <-t.done:
			return
		case <-signal:
			// C code that keeps the interpreter's lock keeps the message from being read. If the
			// signal cannot be sent either, the grace runs out.
			if !closed(t.heard) && p.pid > 1 {
				_, _ = p.box.Exec(ctx, sandbox.Command{Script: fmt.Sprint("kill -INT ", p.pid)})
			}
		case <-ctx.Done():
			if !closed(t.done) {
				p.stop(fmt.Errorf("it was killed, as it ignored the interrupt for %s", p.config.Grace))
				<-p.gone
			}
			return
		}
	}
}
