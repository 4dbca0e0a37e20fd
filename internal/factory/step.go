package factory

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"flint.example/flint/internal/actor"
	"flint.example/flint/internal/gate"
	"flint.example/flint/internal/halt"
	"flint.example/flint/internal/model"
	"flint.example/flint/internal/problem"
	"flint.example/flint/internal/project"
	"flint.example/flint/internal/project/formula"
	"flint.example/flint/internal/session"
	"flint.example/flint/internal/session/transcript"
)

const (
	// commandTime bounds a command whose state has no time budget.
	commandTime = time.Hour
	// maxReason bounds, in bytes, what the error of a command quotes of its output.
	maxReason = 500
	// maxResults bounds the results that a run holds at one time, as JSON. They are in memory, and in its outputs.
	maxResults = session.MaxCrewOutput
)

func handOf(m *project.Machine, s *project.State) session.Hand {
	key := "states." + s.Name
	return session.Hand{Command: s.Run != nil, Agent: s.Agent, Role: s.Role, Model: s.Model, Tools: s.Tools, Place: m.At(key+".agent") + ": state " + s.Name}
}

// job returns the work of a try for a session.
func (r *run) job(try *StepStarted) session.Job {
	s := r.machine.State(try.State)
	job := session.Job{ID: try.ID, Hand: handOf(r.machine, s), Share: s.Name, Fork: try.Fork, From: try.From, Repeatable: s.Repeatable}
	m := &job.Message
	if s.Run == nil {
		m.Text, m.Payload, m.Budget = try.Text, try.With, gate.Budget{Steps: s.Budget.Steps, Seconds: s.Budget.Seconds}
		if s.Output != nil {
			m.Result = s.Output.JSON()
		}
		return job
	}
	m.Operation = &session.Operation{Command: try.Text, Stdin: try.With, Timeout: cmp.Or(time.Duration(s.Budget.Seconds)*time.Second, commandTime)}
	if text, ok := decoded(try.With).(string); ok {
		m.Operation.Stdin = []byte(text)
	}
	return job
}

// work does one try, and records it.
func (r *driver) work(ctx context.Context, try *StepStarted) (err error) {
	s, ended := r.machine.State(try.State), &StepEnded{Slot: try.Slot}
	var report *session.Report
	if s.Merge == nil {
		report, err = r.crew.Do(ctx, r.stop, r.job(try))
	} else if err = errStopped; r.stop.Err() == nil {
		var paths []string
		if paths, err = r.crew.Merge(ctx, try.From); err == nil {
			ended.Text = strings.Join(paths, "\n")
			ended.Data, err = json.Marshal(paths)
		}
	}
	if err != nil && (ctx.Err() != nil || session.Passing(err)) {
		return err
	}
	if report != nil {
		ended.Session, ended.Forked, ended.Charge = try.ID, try.Fork, &report.Charge
		err = ended.read(s, report)
	}
	if ended.Status = Done; err != nil {
		ended.Status, ended.Error = Failed, err.Error()
	}
	size := ended.size()
	return r.actor.Do(func(tx *actor.Tx) error {
		// Work that has succeeded is not done again for want of room.
		mayRetry := err != nil
		if size > 0 && size+r.state.resultBytes(try.Slot) > maxResults {
			err = cmp.Or[error](err, problem.New(problem.TooLarge, "with its result, those of the run are larger than %d MiB: write it to a file", maxResults>>20))
			ended.Status, ended.Error, ended.Text, ended.Stderr, ended.Data = Failed, err.Error(), "", "", nil
		}
		switch code := problem.CodeOf(err); {
		case err == nil:
		case r.state.Ending != nil:
			ended.Status = Stopped
		case code == halt.Halted || r.sessions.Halt.Check() != nil:
			ended.Then, ended.Error = thenEscalate, cmp.Or(r.sessions.Halt.Check(), err).Error()
		case code == "max-cost" || code == "max-tokens":
			if r.overspent(s, code, report) {
				r.fail(tx, problem.New(code, "state %s has used up the run's budget: %s", label(s, try.Slot), ended.Error))
			}
			r.conclude(tx, s, ended, false)
			return nil
		}
		r.conclude(tx, s, ended, mayRetry)
		return nil
	})
}

// size is what a result's output takes as JSON.
func (r *Result) size() int {
	size := len(r.Data)
	for _, text := range []string{r.Text, r.Stderr} {
		raw, _ := formula.Encode(text) // A string has a JSON form.
		size += len(raw) - len(`""`)
	}
	return size
}

// resultBytes sums the sizes of the results that the run holds, but for the one that a slot's next replaces.
func (p *progress) resultBytes(replaced Slot) (total int) {
	for name, n := range p.Nodes {
		for i, s := range n.Steps {
			if (Slot{name, i}) != replaced {
				total += s.resultBytes()
			}
		}
		// A state's earlier results go when it settles, so its own steps may take their room.
		if n.active() && name != replaced.State {
			for _, s := range n.Results {
				total += s.resultBytes()
			}
		}
	}
	return total
}

func (s *step) resultBytes() int {
	if s.size == nil {
		s.size = new(s.Result.size())
	}
	return *s.size
}

// overspent reports whether, of the budgets that bound a step, it is not its state's or its agent's that has run out.
func (r *run) overspent(s *project.State, code problem.Code, report *session.Report) bool {
	own := report.Charge.Spend()
	left := func(b gate.Budget, before transcript.Tally) int64 {
		switch spent := own.Add(before.Since(transcript.Tally{}).Spend()); {
		case code == "max-tokens" && b.Tokens > 0:
			return b.Tokens - spent.Tokens
		case code == "max-cost" && b.CostUSD != nil:
			return int64(model.USD(*b.CostUSD) - spent.Cost)
		}
		return math.MaxInt64
	}
	return left(r.state.Start.Budget, r.state.Tally) <= min(left(s.Budget, r.state.node(s.Name).Tally), left(report.Budget, transcript.Tally{}))
}

// read takes a try's result from its session's report, and returns why it has failed, if so.
func (e *StepEnded) read(s *project.State, report *session.Report) error {
	switch {
	case report.Redoable:
		e.Then = thenRedo
		return problem.New(stateFailed, "the command was interrupted")
	case report.Interrupted:
		e.Then = thenEscalate
		return problem.New(stateFailed, "the command was interrupted, and may have had some or all of its effects; with `repeatable: true` it would just run again")
	case report.Error != nil:
		return problem.New(report.Error.Code, "%s", report.Error.Message)
	case s.Run == nil:
		if e.Text = report.Text; report.Typed() {
			e.Data, e.Text = report.Data, cmp.Or(report.Text, string(report.Data))
		}
		return nil
	}
	var out session.Outcome
	if err := json.Unmarshal([]byte(report.Text), &out); err != nil {
		return err
	}
	// A pointer into out would keep all its output in memory.
	e.Text, e.Stderr, e.ExitCode = strings.ToValidUTF8(string(out.Stdout), "\ufffd"), strings.ToValidUTF8(string(out.Stderr), "\ufffd"), new(out.ExitCode)
	switch {
	case out.TimedOut:
		return problem.New(stateFailed, "the command has run out of time")
	case out.ExitCode != 0 && !s.Judged:
		return problem.New(stateFailed, "the command has exited with %d%s", out.ExitCode, lastWords(cmp.Or(strings.TrimSpace(e.Stderr), strings.TrimSpace(e.Text))))
	case out.ExitCode != 0 || s.Output == nil:
		return nil
	}
	data, err := fit(s, bytes.TrimPrefix(out.Stdout, []byte("\ufeff")))
	if e.Data = data; err != nil {
		return problem.New(stateFailed, "the command's output does not fit its schema: %w", err)
	}
	return nil
}

// fit returns JSON that fits a state's output, in compact form.
func fit(s *project.State, raw []byte) (json.RawMessage, error) {
	var compact bytes.Buffer
	if err := json.Compact(&compact, raw); err != nil {
		return nil, fmt.Errorf("it is not JSON: %w", err)
	} else if err := s.Output.Validate(compact.Bytes()); err != nil {
		return nil, misfit(err)
	}
	return compact.Bytes(), nil
}

// misfit words a schema's complaint for a value that is no result.
func misfit(err error) error {
	if err == nil {
		return nil
	}
	return errors.New(strings.TrimLeft(strings.TrimPrefix(err.Error(), "the result does not match the schema"), ": "))
}

func lastWords(output string) string {
	if len(output) > maxReason {
		return ": …" + strings.ToValidUTF8(output[len(output)-maxReason:], "")
	} else if output != "" {
		return ": " + output
	}
	return ""
}
