package session

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"

	"flint.example/flint/internal/actor"
	"flint.example/flint/internal/fleet"
	"flint.example/flint/internal/problem"
	"flint.example/flint/internal/project"
	"flint.example/flint/internal/session/transcript"
)

// plan returns the box of a session that has files of its own, as far as reading it needs.
func (m *Manager) plan(ctx context.Context, id string, s *transcript.State) fleet.Plan {
	return fleet.Plan{Place: place(s.Settings), Owner: m.actors.Key(ctx, id), From: s.Files.Root, Generation: s.Files.Generation}
}

// ownBox must be called within a turn.
func (s *session) ownBox() *fleet.Box {
	if s.box != nil {
		return s.box
	}
	set, files := s.state.Settings, s.state.Files
	plan := s.plan(s.context(), s.actor.ID(), s.state)
	plan.Ahead, plan.AllowGit, plan.Proxy = files.Unsaved, set.Grants.Git, s.serveProxy
	for _, name := range set.Grants.Env {
		if value := s.Getenv(name); value != "" {
			plan.Env = append(plan.Env, name+"="+value)
		}
	}
	if set.Folder != "" && !set.Grants.Dotenv {
		plan.Secrets = func() []string { return project.SecretFiles(set.Folder) }
	}
	if len(set.Grants.Secrets) > 0 {
		plan.Equip = s.giveSecrets(set)
	}
	if plan.Foreign {
		plan.Attached = s.Sandboxes.Attached(s.as, set.SandboxID)
	}
	if files.Worked {
		plan.Doubt = s.notices.add
	}
	s.box = s.Fleet.Box(plan)
	return s.box
}

// borrow gives the run its session's box, or that of the session whose files it shares. The host
// stays in memory until release.
func (r *run) borrow(ctx context.Context) (release func(), err error) {
	s := r.s
	if release = func() {}; r.settings.Host != "" {
		r.host, release, err = s.hold(ctx, r.settings.Host, func(host *session, _ *actor.Tx) { r.box = host.ownBox() })
	} else if err = s.read(func() { r.host, r.box = s, s.ownBox() }); err == nil && r.box.Foreign {
		var held io.Closer
		if held, err = s.Sandboxes.Hold(ctx, r.settings.SandboxID); err != nil {
			return nil, problem.New("sandbox-unavailable", "the session's sandbox cannot be used: %s", err.Error())
		}
		release = func() { held.Close() } // Each call has seen to its own writes.
	}
	r.saver = &saver{host: r.host, box: r.box, borrowed: r.host != s}
	return release, err
}

// hideNewSecrets covers the .env files that have come into a user's folder since the last turn.
func (r *run) hideNewSecrets(ctx context.Context) error {
	if r.host != r.s {
		return nil // A child's turn starts amid its parent's commands.
	}
	if exposed, err := r.box.Exposed(); !exposed {
		return err
	}
	r.s.flushKernel(ctx)
	r.s.notices.add("The sandbox was restarted to hide a new .env file, which ended its processes.")
	return r.box.Stop()
}

// dropBox returns the job that ends a box whose files a rewind has replaced.
func (s *session) dropBox() func(context.Context) error {
	stale, kernel := s.box, s.python
	s.box, s.python = nil, nil
	return func(context.Context) error {
		return errors.Join(kernel.close(false), stale.Close(), s.actor.Do(func(*actor.Tx) error {
			s.job = nil
			return nil
		}))
	}
}

// Close ends the kernel and the sandbox. It saves the variables, and what background jobs have
// written to files of the session's own.
func (s *session) Close() error {
	s.unwatchHalt()
	box, err := s.box, errors.Join(s.python.close(s.actor.Sound()), s.kept.close())
	if box == nil {
		return err
	}
	err = errors.Join(err, box.Stop())
	if !box.Shared() && box.Used() && s.actor.Sound() {
		err = errors.Join(err, s.save(context.Background(), box, false, nil))
	}
	return errors.Join(err, box.Close())
}

// save stages a checkpoint of the files as they are now, in one turn with whatever else.
func (s *session) save(ctx context.Context, box *fleet.Box, baseline bool, also func(*actor.Tx)) error {
	s.saving.Lock()
	defer s.saving.Unlock()
	saved, err := box.Save(ctx)
	if err != nil {
		return err
	}
	staged := false
	err = s.actor.Stage(func(tx *actor.Tx) error {
		files := s.state.Files
		if saved != nil && box.Generation == files.Generation && (saved.Changed || saved.Root != files.Root || files.Unsaved) {
			staged = true
			tx.Then(saved.Done)
			tx.Exec(saved.Rows(s.actor.Key())...)
			tx.Append(&transcript.Checkpoint{Root: saved.Root, Baseline: baseline, Unread: len(saved.Unread)})
		}
		if also != nil {
			also(tx)
		}
		return nil
	})
	if saved != nil && !staged {
		saved.Done(!saved.Changed)
	}
	return err
}

// maxNotices bounds the notices that go with one tool result.
const maxNotices = 8

// notices are remarks on a sandbox that go to the model with the next tool result.
type notices struct {
	mu   sync.Mutex
	list []string // guarded by mu
}

func (n *notices) add(notice string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.list) < maxNotices && !slices.Contains(n.list, notice) {
		n.list = append(n.list, notice)
	}
}

func (n *notices) take() (list []string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	list, n.list = n.list, nil
	return list
}

// appendTo returns a text with the notices, which it takes.
func (n *notices) appendTo(text string) string {
	for _, notice := range n.take() {
		text = joinLines(text, "["+notice+"]")
	}
	return text
}
