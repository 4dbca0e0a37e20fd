package session

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"flint.example/flint/internal/actor"
	"flint.example/flint/internal/gate"
	"flint.example/flint/internal/session/compact"
	"flint.example/flint/internal/session/transcript"
)

const (
	// maxRunning bounds the descendants of one session that are at work at once.
	maxRunning = 12
	// cancelWait is how long a parent waits for the bills of its cancelled children.
	cancelWait = 10 * time.Second
	// maxReport bounds, in bytes, what a model is told of the children that it has waited for.
	maxReport = 16 << 10
)

// hold loads a session, runs a turn, and lends the session out until release.
func (m *Manager) hold(ctx context.Context, id string, first func(*session, *actor.Tx)) (held *session, release func(), err error) {
	release = func() {}
	err = m.do(context.WithoutCancel(ctx), id, func(s *session, tx *actor.Tx) error {
		first(s, tx)
		held, release = s, s.lend()
		return nil
	})
	if err != nil {
		release()
	}
	return held, release, err
}

// lend keeps the session in memory, and from being rewound, until release. It must be called within
// a turn.
func (s *session) lend() (release func()) {
	returned := make(chan struct{})
	s.borrowers.Add(1)
	s.actor.Go(func() error {
		<-returned
		return nil
	})
	return sync.OnceFunc(func() {
		s.borrowers.Add(-1)
		close(returned)
	})
}

// link is what a session has from its family. Its parent is nil unless it works for that.
type link struct {
	parent  *session
	account *gate.Account
	// period is the transcript.Period that the account counts.
	period int64
	// slots has a place for each descendant of the tree's root that is at work.
	slots chan struct{}
	// output is set for a crew's job.
	output *outputShare
	// recalled holds the accounts of the children that an earlier process left at work. It is nil
	// until they have been looked for, and never changes once made.
	recalled map[string]link
}

// linkUp gives the session the account of its period. That of a child which works for its parent
// draws on the parent's, and so on up, so its ancestors stay in memory until release.
func (s *session) linkUp(ctx context.Context) (release func(), err error) {
	var caller string
	var started transcript.ChildStarted
	if err := s.read(func() {
		if turn := s.state.Turn; turn == nil || turn.Call.Delegated {
			caller, started = s.state.Settings.Caller, transcript.ChildStarted{ID: s.actor.ID(), Name: s.state.Settings.Name}
			if turn != nil {
				started.Turn = s.state.Turns
			}
		}
	}); err != nil {
		return nil, err
	}
	debts, err := s.debts(ctx)
	if err != nil {
		return nil, err
	}
	var above, kept link
	var ceiling gate.Grants
	if release = func() {}; caller != "" {
		parent, letGo, err := s.hold(ctx, caller, func(parent *session, tx *actor.Tx) { parent.noteChild(tx, started) })
		if err != nil {
			return nil, err
		}
		unlink, err := parent.linkUp(ctx)
		if err != nil {
			letGo()
			return nil, err
		}
		release = func() { unlink(); letGo() }
		// If the parent has failed, so does its next turn, and the child's bill waits for it.
		_ = parent.read(func() {
			above, ceiling = link{parent: parent, account: parent.link.account, slots: parent.slots()}, parent.state.Settings.Grants
			kept = parent.link.recalled[s.actor.ID()]
			// The head of a crew has no turn in which to ask a question.
			if parent.state.Turns == 0 && parent.link.parent != nil {
				above.parent = parent.link.parent
			}
		})
	}
	err = s.actor.Stage(func(tx *actor.Tx) error {
		l, period := &s.link, s.state.Period
		budget := s.state.Effective().Budget
		if l.account == nil && kept.account != nil && kept.period == period.Seq {
			l.account, l.period, l.recalled = kept.account, kept.period, kept.recalled
			l.account.SetBudget(budget)
		} else if l.account == nil || l.period != period.Seq {
			l.account, l.period = gate.NewAccount(above.account, budget, period.Spent), period.Seq
		}
		if l.recalled == nil {
			// A bill that has come in meanwhile is in the period's spending.
			l.recalled = recall(l.account, slices.DeleteFunc(debts, func(d debt) bool {
				child := s.state.Family.Children[d.id]
				return child == nil || child.Ended >= d.turn
			}))
		}
		if l.parent = above.parent; above.slots != nil {
			l.slots = above.slots
		}
		if above.parent == nil {
			return nil
		}
		return s.keepWithin(tx, ceiling)
	})
	return release, err
}

// slots must be called within a turn.
func (s *session) slots() chan struct{} {
	if s.link.slots == nil {
		s.link.slots = make(chan struct{}, maxRunning)
	}
	return s.link.slots
}

// seat is a child's place among the slots. It holds one except while it waits for children of its
// own, so no depth of nesting can starve. The zero value needs none.
type seat struct {
	mu      sync.Mutex
	slots   chan struct{} // guarded by mu
	holding bool          // guarded by mu
	waits   int           // guarded by mu
}

// take waits for one of the slots, unless they are nil.
func (t *seat) take(ctx context.Context, slots chan struct{}) error {
	return t.settle(ctx, func() { t.slots = slots })
}

func (t *seat) leave() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.vacate()
	t.slots = nil
}

// without runs wait without a slot.
func (t *seat) without(ctx context.Context, wait func() error) error {
	_ = t.settle(ctx, func() { t.waits++ }) // Giving up a slot cannot fail.
	return cmp.Or(wait(), t.settle(ctx, func() { t.waits-- }))
}

// settle makes a change, and then takes or leaves a slot to match it.
func (t *seat) settle(ctx context.Context, change func()) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if change(); t.slots == nil || t.waits > 0 {
		t.vacate()
	} else if !t.holding {
		select {
		case t.slots <- struct{}{}:
			t.holding = true
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (t *seat) vacate() {
	if t.holding {
		t.holding = false
		<-t.slots
	}
}

// noteChild records that a child is at work, unless that is known.
func (s *session) noteChild(tx *actor.Tx, started transcript.ChildStarted) {
	if known := s.state.Family.Children[started.ID]; started.Turn > 0 && (known == nil || known.Started < started.Turn) {
		// The cancellation has gone only to the children that were known by then.
		if tx.Append(&started); s.state.Turn != nil && s.state.Turn.Cancelling {
			tx.Send(s.actors.Key(s.context(), started.ID), "cancel", &transcript.CancelRequested{})
		}
	}
}

// report sends a child's parent its bill, in the commit in which it comes to rest.
func (s *session) report(tx *actor.Tx) {
	state, family := s.state, &s.state.Family
	if state.Settings.Caller == "" || state.Turn != nil || state.LastResult == nil || state.Turns == family.BilledTurn && state.Total == family.Billed {
		return
	}
	tx.Send(s.actors.Key(s.context(), state.Settings.Caller), fmt.Sprintf("child/%s/%d", s.actor.ID(), tx.Seq()),
		&transcript.ChildEnded{ID: s.actor.ID(), Turn: state.Turns, Status: state.LastResult.Status, Charge: state.Total.Since(family.Billed)})
	tx.Append(&transcript.Reported{})
}

// cancelChildren stops the children that are at work, whichever process has them.
func (s *session) cancelChildren(tx *actor.Tx) {
	for _, id := range s.state.Family.IDs(true) {
		tx.Send(s.actors.Key(s.context(), id), "cancel", &transcript.CancelRequested{})
	}
}

// wakeChildren has this process go on with the children that an earlier one left at work.
func (s *session) wakeChildren(ctx context.Context) error {
	var ids []string
	err := s.read(func() {
		if !s.woken {
			s.woken, ids = true, s.state.Family.IDs(true)
		}
	})
	for _, id := range ids {
		if err := s.attach(ctx, id); err != nil && !isHeld(err) {
			return err
		}
	}
	return err
}

// joinChildren keeps a turn open while its children work, where nothing could come after it: in a
// child, in a local run, and before gates. It reports whether the model has something new to answer.
func (r *run) joinChildren(ctx context.Context) (more bool, err error) {
	s, waits := r.s, false
	if err := s.actor.Stage(func(tx *actor.Tx) error {
		turn := s.state.Turn
		joins := turn.Call.Delegated || r.settings.Local || turn.Call.Autonomy != nil
		if joins && !turn.Cancelling && s.state.Family.Working > 0 {
			tx.Append(&transcript.ChildrenAwaited{IDs: s.state.Family.IDs(true)})
		}
		waits = len(turn.Awaited) > 0
		return nil
	}); err != nil || !waits {
		return false, err
	}
	var ended []string
	err = s.seat.without(ctx, func() error {
		return s.until(ctx, func() bool {
			if more = s.state.Steered(); !more && s.state.Turn.Data == nil {
				ended = union(s.state.Turn.Awaited, nil)
			}
			return more || s.state.Family.Working == 0
		})
	})
	if err != nil || more {
		return more, err
	}
	if _, err := r.saver.now(ctx); err != nil || len(ended) == 0 {
		return false, err
	}
	var text strings.Builder
	text.WriteString("The children that were still at work have ended. `collect` has their whole results.\n")
	for _, id := range ended {
		child, err := s.describeAgent(ctx, id, true)
		if err != nil {
			return false, err
		}
		fmt.Fprintf(&text, "\n%s (%s): %s\n", child.label(), child.Status, compact.Shorten(child.answer(), max(maxReport/len(ended), 80)))
	}
	return true, s.record(&transcript.Prompted{Text: text.String()})
}

// stopChildren cancels the children of a turn that is cut short, and waits for their bills.
func (r *run) stopChildren(cause error) error {
	s := r.s
	if s.actor.Draining().Err() != nil {
		return nil
	}
	stopped := false
	if err := s.actor.Stage(func(tx *actor.Tx) error {
		turn := s.state.Turn
		if stopped = s.state.Family.Working > 0 && (turn.Cancelling || isLimit(cause) || cause != nil && turn.Call.Delegated); stopped && !turn.Cancelling {
			s.cancelChildren(tx)
		}
		return nil
	}); err != nil || !stopped {
		return err
	}
	ctx, stop := context.WithTimeout(s.actor.Draining(), cancelWait)
	defer stop()
	// A bill that comes later is added to the session's total all the same.
	_ = s.until(ctx, func() bool { return s.state.Family.Working == 0 })
	return nil
}
