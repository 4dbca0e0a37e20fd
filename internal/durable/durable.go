// Package durable owns named actors: each has keys, a log, a versioned state, checkpoints and
// alarms, comes into being with its first write, and takes calls one at a time.
package durable

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf8"

	"flint.example/flint/internal/actor"
	"flint.example/flint/internal/auth"
	"flint.example/flint/internal/journal"
	"flint.example/flint/internal/paging"
	"flint.example/flint/internal/problem"
)

const (
	// Kind is that of the actors whose class has none of its own.
	Kind         = "durable"
	maxNameBytes = 256
)

// Func is what a call does. Its changes are kept only if it succeeds. Its result has a JSON form.
type Func func(ctx context.Context, o *Object) (any, error)

// Method is a Func that can be called by name.
type Method struct {
	// ReadOnly methods need only the class's Read permission.
	ReadOnly bool
	// Bind checks the parameters, outside the actor's turn.
	Bind func(params json.RawMessage) (Func, error)
}

// Class describes the actors whose names start with its Name and a colon.
type Class struct {
	Name string
	// Kind, if set, keeps its actors apart from the others in the journal, in lists and in expiry.
	Kind string
	// Read and Write are by default those of actors.
	Read, Write auth.Permission
	// Methods come before the built-in ones. A Sealed class has only those of them that read.
	Methods map[string]Method
	Sealed  bool
	// Admit, if set, refuses the ids that no actor may have.
	Admit func(ctx context.Context, id string) error
	// Alarm, if set, handles an alarm, which is tried again if it fails.
	Alarm func(ctx context.Context, o *Object, a Alarm) error
	// Receive, if set, handles mail from other actors.
	Receive func(o *Object, m journal.Mail) error

	host *actor.Host[*state, *resident]
}

// Service reaches named actors. Every method acts for the principal of its context.
type Service struct {
	system  *actor.System
	plain   *Class
	classes map[string]*Class
	builtin map[string]Method

	mu sync.Mutex
	// lines has an entry for each actor with a call under way, which holds the calls that wait.
	lines map[string][]*call // guarded by mu
	// yielded holds the keys of the actors that have just been given up to another process.
	yielded map[string]bool // guarded by mu
}

// New registers named actors with a system that has not been started.
func New(system *actor.System) *Service {
	s := &Service{system: system, classes: map[string]*Class{}, builtin: builtins(), lines: map[string][]*call{}, yielded: map[string]bool{}}
	s.plain = &Class{Read: auth.ReadActors, Write: auth.WriteActors, host: s.register(Kind, "")}
	return s
}

func (s *Service) register(kind, prefix string) *actor.Host[*state, *resident] {
	return actor.Register(s.system, actor.Kind[*state, *resident]{
		Name: kind, Version: 1, StateVersion: 1, NewState: func() *state { return &state{} }, Decode: decode,
		Start: func(a *actor.Actor, st *state) *resident {
			return &resident{service: s, actor: a, state: st, address: s.locate(prefix + a.ID())}
		},
	})
}

// Add defines a class. The system must not have been started.
func (s *Service) Add(c Class) error {
	if err := CheckName("the name of a type of actor", c.Name); err != nil {
		return err
	} else if s.classes[c.Name] != nil || strings.Contains(c.Name, ":") {
		return problem.New(problem.Invalid, "%q is taken or has a colon, and cannot name a type of actor", c.Name)
	}
	c.Read, c.Write, c.host = cmp.Or(c.Read, s.plain.Read), cmp.Or(c.Write, s.plain.Write), s.plain.host
	if c.Kind != "" {
		c.host = s.register(c.Kind, c.Name+":")
	}
	s.classes[c.Name] = &c
	return nil
}

// CheckName reports why a text cannot name an actor, or something in one.
func CheckName(what, name string) error {
	if name == "" || name == "." || name == ".." || len(name) > maxNameBytes || !utf8.ValidString(name) ||
		strings.ContainsFunc(name, func(r rune) bool { return r == '/' || r == ' ' || !unicode.IsPrint(r) }) {
		return problem.New(problem.Invalid, "%s is up to %d bytes of printable text without a space or a slash: not %.80q", what, maxNameBytes, name)
	}
	return nil
}

// address is where a name leads: id is the name in its class's host.
type address struct {
	class    *Class
	name, id string
}

func (s *Service) locate(name string) address {
	prefix, id, found := strings.Cut(name, ":")
	class := s.classes[prefix]
	switch {
	case !found || class == nil:
		return address{s.plain, name, name}
	case class.Kind == "":
		return address{class, name, name}
	}
	return address{class, name, id}
}

func (s *Service) admit(ctx context.Context, name string) (address, error) {
	at := s.locate(name)
	if at.class.Admit != nil {
		return at, at.class.Admit(ctx, at.id)
	}
	return at, CheckName("an actor's name", name)
}

// Key returns the journal's key for an actor.
func (s *Service) Key(ctx context.Context, name string) string {
	at := s.locate(name)
	return at.class.host.Key(ctx, at.id)
}

// Needs returns the permissions to read an actor and to change it.
func (s *Service) Needs(name string) (read, write auth.Permission) {
	class := s.locate(name).class
	return class.Read, class.Write
}

// Request is a call of a method.
type Request struct {
	Method string          `json:"method"`
	Params json.RawMessage `json:"params,omitempty"`
}

// Call runs a method, if the principal may, and returns once its changes are durable. A repeat with
// the same idempotency key, if that is not empty, gets the first one's result.
func (s *Service) Call(ctx context.Context, name string, r Request, key string) (json.RawMessage, error) {
	class := s.locate(name).class
	m, ok := class.Methods[r.Method]
	if !ok {
		m, ok = s.builtin[r.Method]
		ok = ok && (m.ReadOnly || !class.Sealed)
	}
	if !ok {
		return nil, problem.New(problem.Invalid, "there is no method %.80q; the methods are: %s", r.Method, strings.Join(s.methods(class), ", "))
	}
	needs := class.Write
	if m.ReadOnly {
		needs, key = class.Read, ""
	}
	if err := auth.Require(ctx, needs); err != nil {
		return nil, err
	}
	fn, err := m.Bind(r.Params)
	if err != nil {
		return nil, problem.New(problem.Invalid, "the params do not fit the method %s: %w", r.Method, err)
	}
	return s.DoSized(ctx, name, len(r.Params), Once(key, r, fn))
}

func (s *Service) methods(class *Class) []string {
	names := slices.Collect(maps.Keys(class.Methods))
	for name, m := range s.builtin {
		if m.ReadOnly || !class.Sealed {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Events yields an actor's events after a sequence number, and goes on with new ones. It ends only
// with an error. The actor need not exist yet, and is not kept in memory.
func (s *Service) Events(ctx context.Context, name string, after int64) iter.Seq2[actor.Event, error] {
	at := s.locate(name)
	return func(yield func(actor.Event, error) bool) {
		for e, err := range at.class.host.Follow(ctx, at.id, after, false) {
			if err != nil {
				yield(actor.Event{}, err)
			} else if !yield(actor.Publish(e), nil) {
				return
			}
		}
	}
}

// LastEvent returns the sequence number of an actor's latest event, or 0.
func (s *Service) LastEvent(ctx context.Context, name string) (int64, error) {
	at, err := s.admit(ctx, name)
	if err != nil {
		return 0, err
	}
	record, err := at.class.host.Record(ctx, at.id)
	if errors.Is(err, journal.ErrNoActor) {
		err = nil
	}
	return record.Head.Seq, err
}

// Info describes an actor.
type Info struct {
	Name string `json:"name"`
	Versioned
	Alarms      []Alarm      `json:"alarms"`
	Checkpoints []Checkpoint `json:"checkpoints"`
}

// Get describes an actor without taking it from any process.
func (s *Service) Get(ctx context.Context, name string) (*Info, error) {
	at, err := s.admit(ctx, name)
	if err != nil {
		return nil, err
	}
	info := &Info{Name: name}
	err = at.class.host.View(ctx, at.id, func(st *state, record journal.Actor) (err error) {
		info.Version, info.Seq, info.Alarms, info.Checkpoints = st.Version, record.Head.Seq, st.alarms(), st.checkpoints()
		info.State, err = st.document(nil)
		return err
	})
	return info, explain(name, err)
}

func explain(name string, err error) error {
	if errors.Is(err, journal.ErrNoActor) {
		return problem.New(problem.NotFound, "nothing is stored under the name %q", name)
	}
	return err
}

// Summary is an actor's line in a list.
type Summary struct {
	Name      string    `json:"name"`
	Owner     string    `json:"owner"`
	Seq       int64     `json:"seq"`
	ChangedAt time.Time `json:"changedAt"`
}

// Page is a run of actors, in the order of their names.
type Page = paging.Page[Summary]

// List returns up to limit of the actors whose names start with a prefix. Those of a class with a
// Kind are listed only by a prefix that names the class, and without that part of their names.
func (s *Service) List(ctx context.Context, prefix, cursor string, limit int) (*Page, error) {
	at := s.locate(prefix)
	if err := auth.Require(ctx, at.class.Read); err != nil {
		return nil, err
	}
	found, err := at.class.host.List(ctx, at.id, cursor, limit+1)
	page := &Page{Items: []Summary{}}
	if len(found) > limit {
		found, page.NextCursor = found[:limit], found[limit-1].ID
	}
	for _, a := range found {
		page.Items = append(page.Items, Summary{a.ID, a.Owner, a.Head.Seq, a.Changed})
	}
	return page, err
}

// Delete removes an actor with all that it has stored.
func (s *Service) Delete(ctx context.Context, name string) error {
	at, err := s.admit(ctx, name)
	if err != nil {
		return err
	}
	return explain(name, s.whenFree(ctx, at, func() error { return at.class.host.Delete(ctx, at.id, nil) }))
}

// Expire deletes the actors that have no alarm and have not changed since a time: those of a class
// with a Kind, or for an empty name all others.
func (s *Service) Expire(ctx context.Context, class string, since time.Time) error {
	return s.locate(class+":").class.host.Expire(ctx, since, nil)
}
