package workspace

import (
	"archive/tar"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/klauspost/compress/zstd"

	"flint.example/flint/internal/auth"
	"flint.example/flint/internal/journal"
	"flint.example/flint/internal/problem"
	"flint.example/flint/internal/schema"
	"flint.example/flint/internal/snapshot"
)

// archiveVersion changes whenever an older Flint would misread an archive.
const archiveVersion = 1

// An archive is a tar archive in one Zstandard frame. It holds the manifest, then the objects of
// all snapshots, then each actor followed by its keys and its events. These start the members' names.
const (
	manifestMember = "workspace.json"
	objectMember   = "objects/"
	actorMember    = "actors/"
	keysMember     = "keys/"
	eventMember    = "events/"
)

// maxKeys and maxKeysBytes end a member that holds an actor's keys.
const maxKeys, maxKeysBytes = 10_000, 8 << 20

type manifest struct {
	Version   int           `json:"version"`
	Workspace Workspace     `json:"workspace"`
	Tasks     []*Task       `json:"tasks"`
	Phases    []PhaseChange `json:"phases"`
	Agents    []StoredAgent `json:"agents"`
	Harness   []harnessRow  `json:"harness,omitempty"`
	Actors    int           `json:"actors"`
}

type archivedActor struct {
	journal.Portable
	Pins []snapshot.Root `json:"pins"`
	// MoreKeys is how many keys follow, sorted, in members of their own.
	MoreKeys int `json:"moreKeys,omitempty"`
}

// travels reports whether an actor is a session, a handler's instance or a named actor. Any other
// kind has tables that an archive does not hold, and would seem alive without being so.
func travels(p journal.Portable) bool {
	return strings.HasPrefix(p.Name, "agent:") || strings.HasPrefix(p.Name, "handler:") || isNamed(p)
}

// isNamed reports an actor that keeps its alarms and its mail.
func isNamed(p journal.Portable) bool {
	kind, _, _ := strings.Cut(p.Name, ":")
	return kind == "durable" || kind == "space" || kind == "agent-state"
}

// Export writes the workspace as one archive, with each session as far as it has got. What its
// project shares is not in it. After an error, what has been written cannot be imported.
func (s *Store) Export(ctx context.Context, w io.Writer) error {
	if err := permitted(ctx, "exporting a workspace", auth.ReadSessions, auth.ReadAgents, auth.ReadActors, auth.ReadSpaces); err != nil {
		return err
	}
	m, err := s.manifest(ctx)
	if err != nil {
		return err
	}
	if m.Harness, err = s.harness(ctx, m.Workspace.Name); err != nil {
		return err
	}
	portables, err := s.journal.Portables(ctx, m.Workspace.Name)
	if err != nil {
		return err
	}
	portables = slices.DeleteFunc(portables, func(p journal.Portable) bool { return !travels(p) })
	m.Actors = len(portables)
	actors, roots := make([]archivedActor, len(portables)), []snapshot.Root{m.Workspace.Files, m.Workspace.Documents}
	var rows held
	for i, p := range portables {
		// Read after the head, the pins include all that the events up to it name.
		pins, err := s.snapshots.Pins(ctx, m.Workspace.Name+"/"+p.Name)
		if err != nil {
			return err
		}
		if isNamed(p) {
			if p.Mail, err = s.journal.Inbox(ctx, m.Workspace.Name+"/"+p.Name); err != nil {
				return err
			}
		}
		if err := rows.add(p); err != nil {
			return err
		}
		actors[i], roots = archivedActor{p, pins, len(p.Keys)}, append(roots, pins...)
	}

	packed, err := zstd.NewWriter(w, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
	if err != nil {
		return err
	}
	out := &archiveWriter{tar: tar.NewWriter(packed)}
	if err := out.addJSON(manifestMember, m, nil); err != nil {
		return err
	}
	if err := s.snapshots.Objects(ctx, roots, func(object []byte) error { return out.add(out.number(objectMember), object) }); err != nil {
		return err
	}
	for _, a := range actors {
		if err := s.exportActor(ctx, out, m.Workspace.Name, a); err != nil {
			return err
		}
	}
	if err := out.tar.Close(); err != nil {
		return err
	}
	return packed.Close()
}

// manifest describes the workspace at one revision.
func (s *Store) manifest(ctx context.Context) (*manifest, error) {
	for {
		before, err := s.load(ctx)
		if err != nil {
			return nil, err
		}
		b, err := s.board(ctx)
		if err != nil {
			return nil, err
		}
		agents, err := s.Agents(ctx)
		if err != nil {
			return nil, err
		}
		if after, err := s.load(ctx); err != nil || after.revision == before.revision {
			slices.SortFunc(b.Tasks, func(x, y *Task) int { return int(x.place - y.place) })
			return &manifest{Version: archiveVersion, Workspace: before.Workspace, Tasks: b.Tasks, Phases: b.Changes, Agents: agents}, err
		}
	}
}

func (s *Store) exportActor(ctx context.Context, out *archiveWriter, workspace string, a archivedActor) error {
	keys := a.Keys
	a.Keys = nil
	if err := cmp.Or(out.addJSON(out.number(actorMember), a, nil), out.addKeys(keys)); err != nil {
		return err
	}
	var head journal.Head
	for e, err := range s.journal.Events(ctx, workspace+"/"+a.Name, 0) {
		if head.Seq == a.Head.Seq {
			break
		}
		if err == nil {
			err = head.Check(e)
		}
		if err != nil {
			return fmt.Errorf("export %s: %w", a.Name, err)
		}
		// The body follows on a line of its own, since encoding it again could change its digest.
		body := e.Body
		e.Body = nil
		if err := out.addJSON(out.number(eventMember), e, body); err != nil {
			return err
		}
	}
	if head != a.Head {
		return problem.New(journal.Damaged, "the log of %s does not end as recorded, at event %d", a.Name, a.Head.Seq)
	}
	return nil
}

type archiveWriter struct {
	tar     *tar.Writer
	members int
}

func (w *archiveWriter) number(prefix string) string { return fmt.Sprint(prefix, w.members) }

// add refuses what an import would, so that nobody counts on an archive that is of no use.
func (w *archiveWriter) add(name string, content []byte) error {
	if w.members++; len(content) > maxMemberBytes {
		return problem.New(problem.TooLarge, "%s of the archive would have more than %d MiB", name, maxMemberBytes>>20)
	}
	if err := w.tar.WriteHeader(&tar.Header{Name: name, Mode: 0o600, Size: int64(len(content)), Format: tar.FormatUSTAR}); err != nil {
		return err
	}
	_, err := w.tar.Write(content)
	return err
}

// addKeys spreads an actor's keys over members, since there is no bound on their number.
func (w *archiveWriter) addKeys(keys map[string][]byte) error {
	part, size, left := map[string][]byte{}, 0, len(keys)
	for _, name := range slices.Sorted(maps.Keys(keys)) {
		part[name], size, left = keys[name], size+len(name)+len(keys[name]), left-1
		if left == 0 || len(part) == maxKeys || size >= maxKeysBytes {
			if err := w.addJSON(w.number(keysMember), part, nil); err != nil {
				return err
			}
			part, size = map[string][]byte{}, 0
		}
	}
	return nil
}

// addJSON adds a line of JSON, and more after it.
func (w *archiveWriter) addJSON(name string, value any, more []byte) error {
	line, err := json.Marshal(value)
	if err != nil {
		return err
	}
	if schema.Wider(line) {
		return errWide(name)
	}
	return w.add(name, slices.Concat(line, []byte("\n"), more))
}
