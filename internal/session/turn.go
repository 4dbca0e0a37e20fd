package session

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"flint.example/flint/internal/actor"
	"flint.example/flint/internal/agent"
	"flint.example/flint/internal/fleet"
	"flint.example/flint/internal/gate"
	"flint.example/flint/internal/journal"
	"flint.example/flint/internal/model"
	"flint.example/flint/internal/problem"
	"flint.example/flint/internal/session/transcript"
	"flint.example/flint/internal/tool"
)

// The codes of a turn that ends with a reply, and is not done all the same.
const (
	OutputLimit problem.Code = "output-limit"
	Refused     problem.Code = "model-refused"
)

// run is one process's work on one turn: the agent.Conversation of a session. Its fields are set
// before the loop starts.
type run struct {
	s *session
	// hard ends when the turn must stop at once. The loop's own context also ends when the process
	// drains, which lets a running tool finish and starts nothing new.
	hard context.Context

	// host is the session whose box this is: s itself, or the one that lends it.
	host  *session
	box   *fleet.Box
	saver *saver

	// settings are those with which the turn began.
	settings transcript.Settings
	briefing
	// ranCell reports that the model has run a cell.
	ranCell atomic.Bool
	// batches has a place for each query that the batches under way may ask at once.
	batches *semaphore.Weighted
}

// drive runs work until it ends, the job is stopped or the process drains. Unless the process
// drained first, finish then records the outcome in the job's last turn.
func (r *run) drive(hard context.Context, work func(context.Context) error, finish func(*actor.Tx, error)) error {
	r.hard = hard
	ctx, stop := context.WithCancel(hard)
	defer stop()
	defer context.AfterFunc(r.s.actor.Draining(), stop)()

	release, err := r.enter(ctx)
	if code := problem.CodeOf(err); code == Held || code == problem.Unavailable {
		return err // The turn can go on once its host is free.
	}
	if err == nil {
		defer release()
		err = work(ctx)
		if saveErr := r.saver.finish(); saveErr != nil {
			return saveErr
		}
	}
	if err != nil && ctx.Err() != nil {
		if err = context.Cause(ctx); errors.Is(err, context.Canceled) {
			return nil // The next process to load the session goes on from here.
		}
	}
	return r.s.actor.Do(func(tx *actor.Tx) error {
		r.s.job = nil
		finish(tx, err)
		return nil
	})
}

// newRun must be called within a turn.
func (s *session) newRun() *run {
	return &run{s: s, settings: s.state.Effective(), batches: semaphore.NewWeighted(maxQueries)}
}

// enter gives the run its box and its account.
func (r *run) enter(ctx context.Context) (release func(), err error) {
	giveBack, err := r.borrow(ctx)
	if err != nil {
		return nil, err
	}
	unlink, err := r.s.linkUp(ctx)
	if err != nil {
		giveBack()
		return nil, err
	}
	return func() { unlink(); giveBack() }, nil
}

// deadline is the end of a period's time. Without a budget of time, its limit is nil.
type deadline struct {
	at    time.Time
	limit error
}

func deadlineOf(s *transcript.State) (d deadline) {
	d.at, d.limit = s.Effective().Budget.Deadline(s.Period.Started)
	return d
}

func (r *run) turn(ctx context.Context) error {
	s := r.s
	var limits []deadline
	var caller, trace string
	note := func(state *transcript.State) {
		if limits, caller = append(limits, deadlineOf(state)), ""; state.Turn == nil || state.Turn.Call.Delegated {
			caller = state.Settings.Caller
		}
	}
	err := s.read(func() {
		if s.network.decisions = 0; s.state.Turn != nil {
			trace = s.state.Turn.Call.Trace
		}
		note(s.state)
	})
	// A child is bound by the time of those that it works for, whose turns may have ended.
	for err == nil && caller != "" {
		err = s.view(context.WithoutCancel(ctx), caller, func(above *transcript.State, _ journal.Actor) error {
			note(above)
			return nil
		})
		if problem.CodeOf(err) == problem.NotFound {
			caller, err = "", nil // Entering reports that.
		}
	}
	if err != nil {
		return err
	}
	for _, d := range limits {
		if d.limit != nil {
			var stop context.CancelFunc
			ctx, stop = context.WithDeadlineCause(ctx, d.at, d.limit)
			defer stop()
		}
	}
	ctx, finish, done := r.observe(ctx, trace)
	defer done()
	return r.drive(ctx, func(ctx context.Context) error {
		err := r.work(ctx)
		return cmp.Or(r.stopChildren(cmp.Or(context.Cause(r.hard), err)), err)
	}, finish)
}

func (r *run) work(ctx context.Context) error {
	s := r.s
	var direct bool
	var slots chan struct{}
	var tree string
	if err := s.read(func() {
		tree = s.tree()
		s.link.account.SetSteps(s.state.Period.Spent.Steps)
		if direct = s.state.Turn.Call.Tool != nil; s.link.parent != nil {
			slots = s.link.slots
		}
	}); err != nil {
		return err
	}
	release, err := s.Quotas.Run(ctx, tree)
	if err != nil {
		return err
	}
	defer release()
	defer s.seat.leave()
	if err := s.seat.take(ctx, slots); err != nil {
		return err
	}
	if err := r.hideNewSecrets(ctx); err != nil {
		return err
	}
	if err := r.saver.begin(); err != nil {
		return err
	}
	if err := s.wakeChildren(ctx); err != nil {
		return err
	}
	if direct {
		r.tools = append(programTools(), s.task)
		return agent.Run(ctx, r)
	}
	return r.briefed(ctx, func() error {
		defer r.bootAhead(ctx)()
		return r.converse(ctx)
	})
}

// bootAhead boots a native sandbox over a user's folder while the model writes its first reply. If
// that fails, the first call tries again and reports why.
func (r *run) bootAhead(ctx context.Context) (wait func()) {
	var booting sync.WaitGroup
	needed := slices.ContainsFunc(r.tools, func(t tool.Tool) bool { return !t.External && slices.Contains(r.settings.Grants.Tools, t.Name) })
	if needed && r.box.Shared() && r.box.Driver == fleet.Native {
		booting.Go(func() { _, _ = r.box.Sandbox(ctx) })
	}
	return booting.Wait
}

// converse runs the loop until neither children nor gates give the model more to answer.
func (r *run) converse(ctx context.Context) (err error) {
	for more := true; more && err == nil; {
		if err = agent.Run(ctx, r); err == nil {
			more, err = r.joinChildren(ctx)
		}
		if err == nil && !more {
			more, err = r.runGates(ctx)
		}
	}
	return err
}

// Unanswered implements agent.Conversation.
func (r *run) Unanswered() (calls []agent.Call, err error) {
	err = r.s.read(func() {
		for _, open := range r.s.state.Turn.Open {
			// The next call may name the child that a spawn starts.
			parallel := r.tool(open.Call.Name).Repeatable && open.Call.Name != spawnTool
			calls = append(calls, agent.Call{ToolCall: open.Call, Parallel: parallel, Interrupted: open.Started})
		}
	})
	return calls, err
}

// TakeIn implements agent.Conversation. It also applies the brakes.
func (r *run) TakeIn() (more bool, err error) {
	var stop error
	err = r.s.actor.Stage(func(tx *actor.Tx) error {
		more, stop = r.takeIn(tx, r.s.state)
		return nil
	})
	return more, cmp.Or(err, stop)
}

func (r *run) takeIn(tx *actor.Tx, state *transcript.State) (more bool, stop error) {
	turn := state.Turn
	switch {
	case turn.Failed:
		return false, problem.New("call-failed", "%s", turn.Text)
	case turn.Cancelling || turn.Call.Tool != nil:
		return false, nil
	}
	for _, q := range slices.Clone(state.Queue) {
		if q.Mode == transcript.Steer {
			tx.Append(&transcript.Delivered{ID: q.ID})
		}
	}
	if turn.Data != nil {
		return false, nil
	}
	if !state.AwaitsReply() {
		if stop = incomplete(turn.Stop); stop != nil || r.result == nil {
			return false, stop
		}
	}
	if r.result != nil {
		if settled, stop := r.pursueResult(tx, state); settled {
			return false, stop
		}
	}
	warning, stop := turn.Brakes.Check()
	if warning != "" {
		tx.Append(&transcript.Warned{Text: warning})
	}
	return true, stop
}

// incomplete returns why a last reply is not a success.
func incomplete(stop model.Stop) error {
	switch stop {
	case model.StopLength:
		return &gate.Limit{Code: OutputLimit, Message: "the reply was cut off at the limit on its output"}
	case model.StopRefusal:
		return problem.New(Refused, "the model refused to answer")
	}
	return nil
}
