package journal

import (
	"bytes"
	"context"
	"encoding/json"
	"regexp"
	"strings"
	"sync"
	"time"
	"unicode"

	"flint.example/flint/internal/problem"
)

// An arrival commits once it has gathered so many statements, or so many bytes of bodies.
const arrivalRows, arrivalBytes = 1024, 4 << 20

// Portable is an actor apart from its workspace and its events. It has no cached state, and
// nothing takes up its unfinished work unasked.
type Portable struct {
	// Name is the key without the workspace: kind:id.
	Name  string            `json:"name"`
	Owner string            `json:"owner"`
	Head  Head              `json:"head"`
	Keys  map[string][]byte `json:"keys,omitempty"`
	// Mail is empty unless whoever exports the actor fills it from Inbox.
	Mail []Mail `json:"mail,omitempty"`
	// Summary and CreatedMs are a session's row in the index.
	Summary   json.RawMessage `json:"summary,omitempty"`
	CreatedMs int64           `json:"createdMs,omitempty"`
}

const sessionKind = "agent:"

// Portables returns a workspace's actors as they are at one instant.
func (j *Journal) Portables(ctx context.Context, workspace string) ([]Portable, error) {
	all, err := Query(ctx, j, func(p *Portable) []any {
		return []any{&p.Name, &p.Owner, &p.Head.Seq, &p.Head.Hash, (*[]byte)(&p.Summary), &p.CreatedMs}
	}, `SELECT substr(key, length($1) + 1), actors.owner, seq, hash, summary, COALESCE(created_ms, 0) FROM actors
		LEFT JOIN sessions s ON s.workspace = actors.workspace AND s.id = substr(key, length($3) + 1) AND key = $3 || s.id
		WHERE `+within("key")+` AND seq >= 0 ORDER BY key`, append(keyRange(workspace), workspace+"/"+sessionKind)...)
	if err != nil {
		return nil, err
	}
	type value struct {
		actor, name string
		data        []byte
	}
	values, err := Query(ctx, j, func(v *value) []any { return []any{&v.actor, &v.name, &v.data} },
		`SELECT substr(actor, length($1) + 1), name, value FROM keys WHERE `+within("actor"), keyRange(workspace)...)
	keys := map[string]map[string][]byte{}
	for i := range all {
		all[i].Keys = map[string][]byte{}
		keys[all[i].Name] = all[i].Keys
	}
	for _, v := range values {
		if keys[v.actor] != nil {
			keys[v.actor][v.name] = v.data
		}
	}
	return all, err
}

// Arrival stores actors that come from elsewhere, and checks their hash chains. They do not exist
// until the rows from Finish are committed; without those, what it has stored is among the Remains.
type Arrival struct {
	journal   *Journal
	workspace string
	names     map[string]bool
	// current is the actor whose events are coming, and head where they have got to.
	current Portable
	head    Head

	staged      []Stmt
	stagedBytes int
	final       []Stmt
}

// Arrival begins one in a workspace that has no actors.
func (j *Journal) Arrival(workspace string) *Arrival {
	return &Arrival{journal: j, workspace: workspace, names: map[string]bool{}}
}

// Key returns the key of the actor that was begun last.
func (a *Arrival) Key() string { return a.workspace + "/" + a.current.Name }

var portableName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[a-z-]{1,32}:\PC{1,512}$`) })

func hasControl(text string) bool { return strings.ContainsFunc(text, unicode.IsControl) }

// Begin starts the next actor, once the one before it has all its events.
func (a *Arrival) Begin(p Portable) error {
	if err := a.checkComplete(); err != nil {
		return err
	}
	id, isSession := strings.CutPrefix(p.Name, sessionKind)
	if !portableName().MatchString(p.Name) || a.names[p.Name] || hasControl(p.Owner) || isSession != bytes.HasPrefix(p.Summary, []byte("{")) {
		return problem.New(problem.Invalid, "the record of %.80q is malformed, or comes twice", p.Name)
	}
	a.names[p.Name], a.current, a.head = true, p, Head{}
	a.final = append(a.final, stmt(
		`INSERT INTO actors (key, workspace, owner, holder, epoch, seq, hash, changed_ms) VALUES ($1, $2, $3, '', 1, $4, $5, $6)`,
		a.Key(), a.workspace, p.Owner, p.Head.Seq, bytes.Clone(p.Head.Hash[:]), time.Now().UnixMilli(),
	))
	for _, m := range p.Mail {
		m.Actor, m.Body = a.Key(), append([]byte{}, m.Body...)
		a.final = append(a.final, m.insert())
	}
	if isSession {
		a.final = append(a.final, stmt(
			`INSERT INTO sessions (workspace, id, owner, created_ms, summary) VALUES ($1, $2, $3, $4, $5)`,
			a.workspace, id, p.Owner, p.CreatedMs, []byte(p.Summary),
		))
	}
	return a.AddKeys(p.Keys)
}

// AddKeys stores more keys of the current actor.
func (a *Arrival) AddKeys(keys map[string][]byte) error {
	for name, value := range keys {
		a.stagedBytes += len(value)
		if err := a.Stage(stmt(`INSERT INTO keys (actor, name, value) VALUES ($1, $2, $3)`, a.Key(), name, append([]byte{}, value...))); err != nil {
			return err
		}
	}
	return nil
}

func (a *Arrival) checkComplete() error {
	if a.head != a.current.Head {
		return problem.New(problem.Invalid, "the log of %s does not end as recorded, at event %d", a.current.Name, a.current.Head.Seq)
	}
	return nil
}

// Add stores the next event of the current actor.
func (a *Arrival) Add(ctx context.Context, e *Event) error {
	if err := a.head.Check(e); err != nil {
		return problem.New(problem.Invalid, "the log of %s is damaged: %s", a.current.Name, err.Error())
	}
	if e.Seq > a.current.Head.Seq || hasControl(e.Type+e.Principal) || !json.Valid(e.Body) {
		return problem.New(problem.Invalid, "event %d of %s is malformed", e.Seq, a.current.Name)
	}
	if !e.large() {
		a.stagedBytes += len(e.Body)
		return a.Stage(e.insert(a.Key(), 0))
	}
	return a.journal.execWithBodies(ctx, []*Event{e}, func(era int64) []Stmt { return []Stmt{e.insert(a.Key(), era)} })
}

// Stage stores a row that Purge would remove, such as a pin of the current actor.
func (a *Arrival) Stage(row Stmt) error {
	if a.staged = append(a.staged, row); len(a.staged) < arrivalRows && a.stagedBytes < arrivalBytes {
		return nil
	}
	return a.flush()
}

func (a *Arrival) flush() error {
	rows := a.staged
	a.staged, a.stagedBytes = nil, 0
	return a.journal.Exec(rows...)
}

// Finish returns the rows that bring all the actors into being.
func (a *Arrival) Finish() ([]Stmt, error) {
	if err := a.checkComplete(); err != nil {
		return nil, err
	}
	return a.final, a.flush()
}
