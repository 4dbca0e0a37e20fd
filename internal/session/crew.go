package session

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"

	"flint.example/flint/internal/actor"
	"flint.example/flint/internal/fleet"
	"flint.example/flint/internal/gate"
	"flint.example/flint/internal/journal"
	"flint.example/flint/internal/problem"
	"flint.example/flint/internal/session/transcript"
	"flint.example/flint/internal/snapshot"
)

// Share is a part of a head's budget, on which some of its jobs draw together.
type Share struct {
	Budget gate.Budget
	// Spent is what those jobs that have ended have spent.
	Spent gate.Spend
}

// Job is one turn, in a child session of its own.
type Job struct {
	// ID is that of the session.
	ID string
	Hand
	// Share names the job's share.
	Share   string
	Message Message
	// Fork gives the job a private copy of the head's files, or of those that the job From has left.
	Fork bool
	From string
	// Repeatable says that a command does no harm if it runs again.
	Repeatable bool
}

// Report is how a job has ended.
type Report struct {
	transcript.Ended
	// Charge is all that the job has cost, and Budget the bound of its agent.
	Charge transcript.Charge
	Budget gate.Budget
	// Interrupted reports a command whose process died. With Redoable, it can safely run again.
	Interrupted, Redoable bool
}

// Crew is a head that is held in this process, to give its children jobs. It is safe for concurrent use.
type Crew struct {
	m          *Manager
	head, host *session
	box        *fleet.Box
	settings   transcript.Settings
	account    *gate.Account
	shares     map[string]*gate.Account
	// traceless holds the interrupted commands that have left the files as they found them.
	traceless map[string]bool
	releases  []func()
	output    outputPool
	// merging is held while changes are put into the files.
	merging sync.Mutex
}

// Muster takes up a head, with the jobs that an earlier process may have begun. With alone, no other
// job has worked on the head's files since any of those began. The caller must close the crew.
func (m *Manager) Muster(ctx context.Context, id string, parallel int, shares map[string]Share, begun []Job, alone bool) (_ *Crew, err error) {
	c := &Crew{m: m, shares: map[string]*gate.Account{}, traceless: map[string]bool{}}
	defer func() {
		if err != nil {
			c.Close()
		}
	}()
	if c.head, err = c.hold(ctx, id, func(s *session, _ *actor.Tx) {
		if c.settings = s.state.Settings; s.link.slots == nil {
			s.link.slots = make(chan struct{}, max(parallel, maxRunning))
		}
	}); err != nil {
		return nil, err
	}
	if c.host, err = c.hold(ctx, cmp.Or(c.settings.Host, id), func(s *session, _ *actor.Tx) { c.box = s.ownBox() }); err != nil {
		return nil, err
	}
	unlink, err := c.head.linkUp(ctx)
	if err != nil {
		return nil, err
	}
	c.releases = append(c.releases, unlink)
	if err := c.head.read(func() { c.account = c.head.link.account }); err != nil {
		return nil, err
	}
	for name, share := range shares {
		c.shares[name] = c.billed(c.account, share.Budget, share.Spent)
	}
	for _, job := range begun {
		if err := c.recall(ctx, job, alone); err != nil {
			return nil, err
		}
	}
	return c, nil
}

func (c *Crew) hold(ctx context.Context, id string, first func(*session, *actor.Tx)) (*session, error) {
	s, release, err := c.m.hold(ctx, id, first)
	c.releases = append(c.releases, release)
	return s, err
}

// billed returns an account below parent, whose spending so far the head has counted already.
func (c *Crew) billed(parent *gate.Account, b gate.Budget, spent gate.Spend) *gate.Account {
	account := gate.NewAccount(parent, b, spent)
	gate.NewAccount(c.account, gate.Budget{}, gate.Spend{Tokens: -spent.Tokens, Cost: -spent.Cost})
	return account
}

// enlist has a job's session draw on its share. It must be called within a turn of that session.
func (c *Crew) enlist(s *session, tx *actor.Tx, share string) {
	s.closeLostCalls(tx)
	s.link.output = &outputShare{pool: &c.output, job: s.actor.ID()}
	if period := s.state.Period; s.state.Turn == nil {
		c.billed(c.shares[share], gate.Budget{}, period.Spent)
	} else if s.link.account == nil {
		s.link.account, s.link.period = gate.NewAccount(c.shares[share], s.state.Effective().Budget, period.Spent), period.Seq
	}
}

// recall counts what a job has spent, before any other can spend more, and looks at what an
// interrupted command has left, before any other can change that.
func (c *Crew) recall(ctx context.Context, job Job, alone bool) error {
	var cut bool
	_, err := c.hold(ctx, job.ID, func(s *session, tx *actor.Tx) {
		c.enlist(s, tx, job.Share)
		turn := s.state.Turn
		cut = turn == nil && interrupted(s.state.LastResult) ||
			turn != nil && (len(turn.Open) > 0 && turn.Open[0].Started || turn.Failed && strings.Contains(turn.Text, interruptedResult))
	})
	if problem.CodeOf(err) == problem.NotFound {
		return nil
	} else if err != nil || !cut || !job.Command || job.Fork {
		return err
	}
	c.traceless[job.ID], err = c.wipe(ctx, job.ID, alone)
	return err
}

func interrupted(r *transcript.Result) bool {
	return r != nil && r.Status == transcript.Failed && strings.Contains(r.Text, interruptedResult)
}

// confined reports that a command has no effect outside its files.
func (c *Crew) confined() bool {
	g := c.settings.Grants
	return len(g.Network)+len(g.Secrets) == 0 && !g.Git && !c.box.Foreign && !c.box.OpenNetwork()
}

// Do returns the report of a job, which it begins unless that has happened. If stop ends, it cancels the job.
func (c *Crew) Do(ctx, stop context.Context, job Job) (*Report, error) {
	m := c.m
	defer c.output.release(job.ID)
	err := m.attach(ctx, job.ID)
	if problem.CodeOf(err) == problem.NotFound {
		if stop.Err() != nil {
			return nil, errCancelled
		}
		err = c.begin(ctx, job)
	}
	if err != nil {
		return nil, err
	}
	// A session that cannot be told has failed, which ends the wait too.
	defer context.AfterFunc(stop, func() { _ = m.Cancel(ctx, job.ID) })()
	result, err := m.Wait(ctx, job.ID, Receipt{MessageID: job.ID})
	if err != nil {
		return nil, err
	}
	r := &Report{Ended: result.Ended, Interrupted: job.Command && interrupted(result)}
	r.Redoable = r.Interrupted && (job.Repeatable || c.confined() && (job.Fork || c.traceless[job.ID]))
	return r, m.view(ctx, job.ID, func(s *transcript.State, _ journal.Actor) error {
		r.Charge, r.Budget = s.Total.Since(transcript.Tally{}), s.Settings.Budget
		return nil
	})
}

func (c *Crew) begin(ctx context.Context, job Job) (err error) {
	m, first := c.m, &transcript.Created{}
	if first.Settings, err = m.handSettings(ctx, c.head.actor.ID(), c.settings, job.Hand); err != nil {
		return err
	}
	task, err := m.compose(ctx, job.ID, job.Message)
	if err != nil {
		return err
	}
	task.ID, task.Call.Delegated, first.Settings.Name = job.ID, true, job.Share
	base, err := c.startingFiles(ctx, job, first)
	if err != nil {
		return err
	}
	return m.actors.Create(ctx, job.ID, func(s *session, tx *actor.Tx) error {
		tx.Append(first)
		tx.Append(&task)
		tx.Append(&transcript.Delivered{ID: task.ID})
		if first.Branch != nil && !first.Branch.Files.IsZero() {
			tx.Exec(snapshot.Pin(s.actor.Key(), first.Branch.Files))
		}
		if base != nil {
			raw, err := json.Marshal(base)
			if tx.Put(baseKey, raw); err != nil {
				return err
			}
		}
		c.enlist(s, tx, job.Share)
		s.attached = true
		return nil
	})
}

// Dismiss ends the processes that the jobs have left, and bills the head's caller. No job may be at work.
func (c *Crew) Dismiss(ctx context.Context) error {
	head := c.head
	if err := head.until(ctx, func() bool { return head.state.Family.Working == 0 }); err != nil {
		return err
	}
	if c.settings.Caller == "" {
		return c.box.Stop()
	}
	return head.actor.Do(func(tx *actor.Tx) error {
		id := head.actor.ID()
		tx.Send(c.m.actors.Key(ctx, c.settings.Caller), fmt.Sprintf("child/%s/%d", id, tx.Seq()),
			&transcript.ChildEnded{ID: id, Status: transcript.Done, Charge: head.state.Total.Since(head.state.Family.Billed)})
		tx.Append(&transcript.Reported{})
		return nil
	})
}

// Close lets the sessions leave memory.
func (c *Crew) Close() {
	for _, release := range c.releases {
		release()
	}
}

// Passing reports an error that says nothing about a job, which can go on later or in another process.
func Passing(err error) bool {
	code := problem.CodeOf(err)
	return code == Held || code == problem.Unavailable || code == problem.Internal || errors.Is(err, journal.ErrClosed)
}
