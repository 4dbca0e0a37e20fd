package session

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"flint.example/flint/internal/actor"
	"flint.example/flint/internal/journal"
	"flint.example/flint/internal/problem"
	"flint.example/flint/internal/session/transcript"
	"flint.example/flint/internal/sleep"
	"flint.example/flint/internal/space"
)

const (
	// maxQueued bounds the messages that wait for one session's model. It takes no more once
	// they have maxQueuedBytes.
	maxQueued, maxQueuedBytes = 100, 64 << 20
	// takeOverInterval is how often a caller that waits on another process checks that it lives.
	takeOverInterval = 250 * time.Millisecond

	// Continuation is the prompt of a turn that takes up the one before.
	Continuation = "Continue where you stopped."
)

// Receipt acknowledges a message that is durably stored.
type Receipt struct {
	MessageID string `json:"messageId"`
	Delivery  string `json:"delivery" enum:"delivered,queued"`
	After     int64  `json:"after" doc:"The message's result is an event after this sequence number."`
	// Posted reports that the message is in the inbox of another process.
	Posted bool `json:"-"`
}

// The deliveries of a message: it has started a turn, or it waits.
const Delivered, Queued = "delivered", "queued"

// letter is a message on its way to the session's queue. A keyed one is accepted only once.
type letter struct {
	transcript.Queued
	// Digest is that of the request, if it has an idempotency key.
	Digest []byte `json:"digest,omitempty"`
}

func (*letter) Type() string { return "message" }

// stub is what a session remembers of a keyed letter.
type stub struct {
	Receipt
	Digest []byte `json:"digest"`
}

// commands are what other processes and timers send to a session.
var commands = actor.Bodies(&letter{}, &transcript.CancelRequested{}, &transcript.ApprovalDecided{}, &transcript.CompactionRequested{},
	&transcript.ChildEnded{}, &GoalChange{}, &transcript.HeartbeatSet{}, &transcript.HeartbeatRemoved{}, &tick{}, &space.Letter{})

// Receive handles a command from the durable inbox.
func (s *session) Receive(tx *actor.Tx, m journal.Mail) error {
	body, err := commands.Decode(m.Type, m.Body)
	switch b := body.(type) {
	case *letter:
		_, err = s.accept(tx, b)
	case *transcript.CancelRequested:
		s.cancel(tx)
	case *transcript.ApprovalDecided:
		err = s.decide(tx, b)
	case *GoalChange:
		err = s.setGoal(tx, b)
	case *transcript.HeartbeatSet:
		err = s.setHeartbeat(tx, b)
	case *transcript.HeartbeatRemoved:
		err = s.removeHeartbeat(tx, b.ID)
	case *space.Letter:
		err = s.takeLetter(tx, b)
	case *tick:
		err = s.beat(tx, b.ID)
	case *transcript.CompactionRequested, *transcript.ChildEnded:
		tx.Append(b)
	}
	return err
}

// command runs a turn. If another process holds the session, it posts the body that has the same
// effect there, provided that check accepts the session's state.
func (m *Manager) command(ctx context.Context, id string, body actor.Body,
	check func(*transcript.State, journal.Actor) error, turn func(*session, *actor.Tx) error,
) (posted bool, err error) {
	err = m.actors.Do(actor.InPlace(ctx), id, turn)
	if !errors.Is(err, journal.ErrHeld) {
		return false, Explain(id, err)
	}
	if err := m.view(ctx, id, check); err != nil {
		return false, err
	}
	return true, m.actors.Post(ctx, id, NewID(ctx, ""), body)
}

// Send stores a message and has the session work on it. A repeat with the same idempotency key,
// if that is not empty, gets the first one's receipt.
func (m *Manager) Send(ctx context.Context, id string, msg Message, key string) (r Receipt, err error) {
	if err := m.mayRun(); err != nil {
		return r, err
	}
	l := &letter{}
	if key != "" {
		l.Digest = digest(msg, msg.Operation)
	}
	if l.Queued, err = m.compose(ctx, id, msg); err != nil {
		return r, err
	}
	l.ID = NewID(ctx, key)
	crowded, err := m.Quotas.Crowded(ctx)
	if err != nil {
		return r, err
	}
	r.Posted, err = m.command(ctx, id, l, func(s *transcript.State, record journal.Actor) error {
		r = Receipt{MessageID: l.ID, Delivery: Queued, After: record.Head.Seq}
		repeat, err := l.repeats(&r, func(name string) ([]byte, error) { return m.Journal.Key(ctx, record.Key, name) })
		if repeat || err != nil {
			return err
		}
		return hasRoom(s)
	}, func(s *session, tx *actor.Tx) error {
		s.attached = true
		if repeat, err := l.repeats(&r, tx.Get); repeat || err != nil {
			return err
		}
		if err := hasRoom(s.state); err != nil {
			return err
		}
		if s.state.Turn == nil {
			if err := crowded(s.tree()); err != nil {
				return err
			}
		}
		r, err = s.enqueue(tx, l)
		return err
	})
	return r, err
}

func hasRoom(s *transcript.State) error {
	if len(s.Queue) >= maxQueued {
		return problem.New(problem.Busy, "%d messages wait for this session already", maxQueued)
	}
	size := 0
	for _, q := range s.Queue {
		if size += len(q.Text) + len(q.Call.Result); q.Call.Tool != nil {
			size += len(q.Call.Tool.Arguments)
		}
		for _, image := range q.Images {
			size += len(image.Data)
		}
	}
	if size >= maxQueuedBytes {
		return problem.New(problem.Busy, "%d MiB of messages wait for this session already", maxQueuedBytes>>20)
	}
	return nil
}

func (l *letter) key() string { return "message/" + l.ID }

// repeats reports whether the session has accepted the letter before, and if so sets the receipt.
func (l *letter) repeats(r *Receipt, get func(key string) ([]byte, error)) (bool, error) {
	if l.Digest == nil {
		return false, nil
	}
	raw, err := get(l.key())
	if raw == nil {
		return false, err
	}
	var first stub
	if err := json.Unmarshal(raw, &first); err != nil {
		return false, err
	}
	if !bytes.Equal(first.Digest, l.Digest) {
		return false, ErrKeyReused
	}
	*r = first.Receipt
	return true, nil
}

// accept queues a letter that has been acknowledged, however long the queue is.
func (s *session) accept(tx *actor.Tx, l *letter) (r Receipt, err error) {
	if repeat, err := l.repeats(&r, tx.Get); repeat || err != nil {
		return r, err
	}
	return s.enqueue(tx, l)
}

func (s *session) enqueue(tx *actor.Tx, l *letter) (Receipt, error) {
	r := Receipt{MessageID: l.ID, Delivery: Delivered, After: tx.Seq()}
	if s.state.Turn != nil {
		r.Delivery = Queued
	}
	l.Call.Delegated = l.From != nil && s.state.Settings.Caller != ""
	tx.Append(&l.Queued)
	if l.Digest == nil {
		return r, nil
	}
	raw, err := json.Marshal(stub{r, l.Digest})
	tx.Put(l.key(), raw)
	return r, err
}

// Resume goes on with an unfinished goal, or with a turn that was interrupted or ended short. For
// one that is done, the receipt leads to its result.
func (m *Manager) Resume(ctx context.Context, id string) (r Receipt, err error) {
	if err := m.mayRun(); err != nil {
		return r, err
	}
	err = m.do(ctx, id, func(s *session, tx *actor.Tx) error {
		s.attached = true
		after := tx.Seq()
		if g := s.state.Goal; g != nil && g.State != transcript.GoalComplete && !g.Active() {
			if err := s.setGoal(tx, &GoalChange{}); err != nil {
				return err
			}
		}
		switch last := s.state.LastResult; {
		case s.state.Turn == nil && s.state.Goal.Active():
			r = Receipt{MessageID: s.promptForGoal(tx), Delivery: Delivered, After: after}
		case s.state.Turn != nil:
			r = Receipt{MessageID: s.state.Turn.Answers[0], Delivery: Delivered, After: tx.Seq()}
		case last == nil:
			return problem.New(problem.Invalid, "session %q has no work to resume: give it a prompt", id)
		case last.Status == transcript.Done:
			r = Receipt{MessageID: last.Answers[0], Delivery: Delivered, After: last.Seq - 1}
		default:
			r, err = s.enqueue(tx, &letter{Queued: transcript.Queued{ID: NewID(ctx, ""), Mode: transcript.FollowUp, Text: Continuation, Call: s.state.LastCall}})
		}
		return err
	})
	return r, err
}

// Wait returns the result of the turn that answers a message.
func (m *Manager) Wait(ctx context.Context, id string, r Receipt) (result *transcript.Result, err error) {
	err = m.await(ctx, id, r.After, r.Posted, []actor.Body{&transcript.Ended{}}, func(seq int64, body actor.Body) bool {
		result = transcript.NewResult(seq, body.(*transcript.Ended))
		return slices.Contains(result.Answers, r.MessageID)
	})
	return result, err
}

// await follows a session until found accepts an event of one of these types. If the awaited work
// was posted to another process, this one takes it over when that ends.
func (m *Manager) await(ctx context.Context, id string, after int64, posted bool, types []actor.Body, found func(int64, actor.Body) bool) error {
	if posted {
		var stop context.CancelCauseFunc
		ctx, stop = context.WithCancelCause(ctx)
		defer stop(nil)
		go func() {
			if err := m.takeOver(ctx, id); err != nil {
				stop(err)
			}
		}()
	}
	for e, err := range m.actors.Follow(ctx, id, after, false) {
		if err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		if !slices.ContainsFunc(types, func(b actor.Body) bool { return b.Type() == e.Type }) {
			continue
		}
		if body, err := transcript.Decode(e); err != nil || found(e.Seq, body) {
			return err
		}
	}
	return nil
}

func (m *Manager) takeOver(ctx context.Context, id string) error {
	for sleep.For(ctx, takeOverInterval) == nil {
		if err := m.attach(ctx, id); !isHeld(err) {
			return err
		}
	}
	return nil
}

// Cancel stops the work of a session and its descendants, pauses its goal, and drops the messages
// that wait for it. It returns once the request is durable; the turn's result follows.
func (m *Manager) Cancel(ctx context.Context, id string) error {
	var abandoned []string
	_, err := m.command(ctx, id, &transcript.CancelRequested{},
		func(*transcript.State, journal.Actor) error { return nil },
		func(s *session, tx *actor.Tx) error {
			if s.cancel(tx); !s.ours() {
				abandoned = s.state.Family.IDs(true)
			}
			return nil
		})
	// Nobody reads the mail of an interrupted local run's children.
	for i := 0; i < len(abandoned) && err == nil; i++ {
		err = m.Cancel(ctx, abandoned[i])
	}
	return err
}

func (s *session) cancel(tx *actor.Tx) {
	for _, stop := range s.besides {
		stop(errCancelled)
	}
	s.endGoal(tx, transcript.GoalPaused, errCancelled.Message)
	s.cancelChildren(tx)
	if s.state.Busy() {
		tx.Append(&transcript.CancelRequested{})
	}
	if s.state.Turn != nil && s.job == nil {
		s.endTurn(tx, errCancelled)
	}
}
