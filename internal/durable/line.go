package durable

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"flint.example/flint/internal/actor"
	"flint.example/flint/internal/auth"
	"flint.example/flint/internal/journal"
	"flint.example/flint/internal/problem"
	"flint.example/flint/internal/sleep"
)

const (
	// maxWaiting bounds the calls that wait for one actor. At most maxShared of them share a commit,
	// and none joins a turn that has run for shareTime.
	maxWaiting, maxShared, shareTime = 4096, 128, 5 * time.Millisecond
	// maxWaitingBytes bounds the requests of those calls together.
	maxWaitingBytes = 64 << 20
	// A process that wants an actor which another holds tries every retryEvery, and asks for it at
	// each askEvery-th try, for up to patience. The holder then leaves it alone for courtesy.
	retryEvery, askEvery, patience, courtesy = 5 * time.Millisecond, 20, 30 * time.Second, 25 * time.Millisecond
)

type call struct {
	ctx    context.Context
	fn     Func
	size   int
	result json.RawMessage
	err    error
	// done is made for a call that waits.
	done chan struct{}
}

// Do runs fn as a call of an actor, whatever the principal's permissions. Calls that have waited
// for the same actor run one after another, and share a commit.
func (s *Service) Do(ctx context.Context, name string, fn Func) (json.RawMessage, error) {
	return s.DoSized(ctx, name, 0, fn)
}

// DoSized is Do for a call that keeps a request of so many bytes in memory while it waits.
func (s *Service) DoSized(ctx context.Context, name string, size int, fn Func) (json.RawMessage, error) {
	at, err := s.admit(ctx, name)
	if err != nil {
		return nil, err
	}
	key, c := at.class.host.Key(ctx, at.id), &call{ctx: ctx, fn: fn, size: size}
	if callers, _ := ctx.Value(callersKey{}).([]string); slices.Contains(callers, key) {
		return nil, problem.New(problem.Conflict, "actor %q cannot take a call from one of its own, which it would wait for", name)
	}
	s.mu.Lock()
	waiting, busy := s.lines[key]
	if len(waiting) >= maxWaiting {
		s.mu.Unlock()
		return nil, problem.New(problem.Busy, "%d calls wait for actor %q already", maxWaiting, name)
	} else if overweight(waiting, size) {
		s.mu.Unlock()
		return nil, problem.New(problem.Busy, "%d MiB of calls wait for actor %q already", maxWaitingBytes>>20, name)
	} else if busy {
		c.done = make(chan struct{})
		waiting = append(waiting, c)
	}
	s.lines[key] = waiting
	s.mu.Unlock()

	if !busy {
		s.serve(ctx, at, []*call{c})
		if batch := s.next(key, nil); batch != nil {
			go s.drain(at, key, batch)
		}
		return c.result, c.err
	}
	select {
	case <-c.done:
	case <-ctx.Done():
		if s.withdraw(key, c) {
			return nil, ctx.Err()
		}
		<-c.done
	}
	return c.result, c.err
}

// overweight reports that a line has no room for a request. Small ones are bounded by their number.
func overweight(waiting []*call, size int) bool {
	if size <= maxWaitingBytes/maxWaiting || len(waiting) == 0 {
		return false
	}
	for _, c := range waiting {
		size += c.size
	}
	return size > maxWaitingBytes
}

// next returns the first of the calls that wait, which are one user's, or else ends the line.
func (s *Service) next(key string, left []*call) []*call {
	if len(left) > 0 {
		return left
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	waiting := s.lines[key]
	if len(waiting) == 0 {
		delete(s.lines, key)
		return nil
	}
	n := 1
	for n < min(len(waiting), maxShared) && auth.From(waiting[n].ctx).User == auth.From(waiting[0].ctx).User {
		n++
	}
	s.lines[key] = waiting[n:]
	return waiting[:n:n]
}

func (s *Service) withdraw(key string, c *call) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.Index(s.lines[key], c)
	if i >= 0 {
		s.lines[key] = slices.Delete(s.lines[key], i, i+1)
	}
	return i >= 0
}

func (s *Service) drain(at address, key string, batch []*call) {
	for batch != nil {
		served := s.serve(context.WithoutCancel(batch[0].ctx), at, batch)
		for _, c := range batch[:served] {
			close(c.done)
		}
		batch = s.next(key, batch[served:])
	}
}

var errNothingStored = errors.New("no call has changed the actor")

// serve runs the first calls of a batch in one turn, and returns how many.
func (s *Service) serve(ctx context.Context, at address, batch []*call) (served int) {
	var changed bool
	turn := func(r *resident, tx *actor.Tx) {
		served, changed = 0, false
		for start := time.Now(); served == 0 || served < len(batch) && time.Since(start) < shareTime; served++ {
			c, o := batch[served], r.open(tx)
			if c.result, c.err = c.run(o); c.err == nil {
				changed = o.apply() || changed
			}
		}
	}
	err := s.whenFree(ctx, at, func() error {
		for {
			err := at.class.host.Do(ctx, at.id, func(r *resident, tx *actor.Tx) error {
				turn(r, tx)
				return nil
			})
			if !errors.Is(err, journal.ErrNoActor) {
				return err
			}
			err = at.class.host.Create(ctx, at.id, func(r *resident, tx *actor.Tx) error {
				if turn(r, tx); changed {
					return nil
				}
				return errNothingStored
			})
			if !errors.Is(err, journal.ErrExists) {
				return err
			}
		}
	})
	if err == nil || errors.Is(err, errNothingStored) {
		return served
	}
	for _, c := range batch {
		c.result, c.err = nil, err
	}
	return len(batch)
}

func (c *call) run(o *Object) (json.RawMessage, error) {
	if err := c.ctx.Err(); err != nil {
		return nil, err
	}
	result, err := contained(c.ctx, o, c.fn)
	if err != nil {
		return nil, err
	}
	return json.Marshal(result)
}

// contained keeps a panic from failing the other calls of a turn.
func contained(ctx context.Context, o *Object, fn Func) (result any, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	return fn(ctx, o)
}

// yield is the mail by which another process asks for an actor.
type yield struct{}

func (yield) Type() string { return "yield" }

// whenFree runs try, and again for as long as another process holds the actor.
func (s *Service) whenFree(ctx context.Context, at address, try func() error) error {
	s.mu.Lock()
	yielded := len(s.yielded) > 0 && s.yielded[at.class.host.Key(ctx, at.id)]
	s.mu.Unlock()
	if yielded {
		time.Sleep(courtesy)
	}
	for n, start := 0, time.Now(); ; n++ {
		if err := try(); !errors.Is(err, journal.ErrHeld) {
			return err
		} else if time.Since(start) > patience {
			return problem.New(problem.Busy, "another Flint process does not let go of actor %q: set FLINT_URL if it is a server", at.name)
		}
		if n%askEvery == 0 {
			if err := at.class.host.Post(ctx, at.id, yield{}.Type(), yield{}); err != nil {
				return err
			}
		}
		if err := sleep.For(ctx, retryEvery); err != nil {
			return err
		}
	}
}

func (s *Service) noteYield(key string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.yielded[key] = true
	time.AfterFunc(courtesy, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.yielded, key)
	})
}

// Once makes a repeat of a request with the same idempotency key, if that is not empty, get the
// result of the first that has succeeded.
func Once(key string, request any, fn Func) Func {
	if key == "" {
		return fn
	}
	return func(ctx context.Context, o *Object) (any, error) {
		raw, err := json.Marshal(request)
		if err != nil {
			return nil, err
		}
		var first struct {
			Digest []byte
			Result json.RawMessage
		}
		digest, name := sha256.Sum256(raw), fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %q", auth.From(ctx).User, key)))
		if found, err := o.Private("once").Get(name, &first); err != nil {
			return nil, err
		} else if found && !bytes.Equal(first.Digest, digest[:]) {
			return nil, problem.New(problem.Conflict, "this idempotency key was used for a different request")
		} else if found {
			return first.Result, nil
		}
		result, err := fn(ctx, o)
		if first.Digest = digest[:]; err == nil {
			first.Result, err = json.Marshal(result)
		}
		if err != nil {
			return nil, err
		}
		return first.Result, o.Private("once").Put(name, first)
	}
}
