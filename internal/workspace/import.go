package workspace

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/klauspost/compress/zstd"

	"flint.example/flint/internal/auth"
	"flint.example/flint/internal/journal"
	"flint.example/flint/internal/problem"
	"flint.example/flint/internal/sandbox/files"
	"flint.example/flint/internal/schema"
	"flint.example/flint/internal/snapshot"
)

// The bounds of an archive, once unpacked.
const (
	maxArchiveBytes  = 64 << 30
	maxMemberBytes   = 128 << 20
	maxArchiveActors = 200_000
	maxWindowBytes   = 32 << 20
	maxPaddingBytes  = 1 << 20
	// maxHeldBytes bounds the rows of actors that wait in memory for an import's last commit. Each
	// counts as its texts and rowOverhead.
	maxHeldBytes, rowOverhead = 256 << 20, 256
)

// held counts against maxHeldBytes.
type held int

func (h *held) add(p journal.Portable) error {
	*h += held(rowOverhead + len(p.Name) + len(p.Owner) + len(p.Summary))
	for _, m := range p.Mail {
		*h += held(rowOverhead + len(p.Name) + len(m.Name) + len(m.Principal) + len(m.Type) + len(m.Body))
	}
	if *h > maxHeldBytes {
		return problem.New(problem.TooLarge, "an archive may have up to %d MiB of sessions' summaries, alarms and waiting messages", maxHeldBytes>>20)
	}
	return nil
}

func errWide(member string) error {
	return problem.New(problem.TooLarge, "%.80q of the archive has more than %d JSON values", member, schema.MaxValues)
}

// Import makes a workspace of an archive, all or nothing. What n leaves empty is as in the archive.
// The name must be free.
//
// A session's settings may name a host folder or the driver that has no isolation, so it needs auth.UseHost.
func (s *Store) Import(ctx context.Context, n Naming, archive io.Reader) (*Workspace, error) {
	if err := permitted(ctx, "importing a workspace", auth.UseHost); err != nil {
		return nil, err
	}
	unpacked, err := zstd.NewReader(archive, zstd.WithDecoderMaxWindow(maxWindowBytes), zstd.WithDecoderConcurrency(1))
	if err != nil {
		return nil, err
	}
	defer unpacked.Close()
	im := &importer{Store: s, stream: &io.LimitedReader{R: unpacked, N: maxArchiveBytes}}
	im.tar = tar.NewReader(im.stream)
	if err := im.readManifest(); err != nil {
		return nil, err
	}
	if im.intake, err = s.snapshots.Intake(ctx); err != nil {
		return nil, err
	}
	defer im.intake.Close()
	n.Name, n.Project = cmp.Or(n.Name, im.Workspace.Name), cmp.Or(n.Project, im.Workspace.Project)
	return s.establish(ctx, n, func(d *draft) error {
		for _, step := range []func(context.Context, *draft) error{im.takeRows, im.takeHarness, im.takeObjects, im.takeTrees, im.takeActors} {
			if err := step(ctx, d); err != nil {
				return err
			}
		}
		return nil
	})
}

func permitted(ctx context.Context, what string, needs ...auth.Permission) error {
	for _, permission := range needs {
		if !auth.From(ctx).May(permission) {
			return auth.Lacking("%s needs the permission %s", what, permission)
		}
	}
	return nil
}

type importer struct {
	*Store
	manifest
	stream *io.LimitedReader
	tar    *tar.Reader
	intake *snapshot.Intake
	held   held
	// name and content are those of the member that has been read last. At the end, name is empty.
	name    string
	content []byte
}

func unreadable(cause error) error {
	return problem.New(problem.Invalid, "this is not a whole archive from `flint workspace export`: %s", cause.Error())
}

// next reads a member.
func (im *importer) next() error {
	h, err := im.tar.Next()
	switch {
	case errors.Is(err, io.EOF):
		// The frame's checksum comes last.
		im.name = ""
		if _, err = io.CopyN(io.Discard, im.stream, maxPaddingBytes); err == nil {
			err = errors.New("much more follows its last member")
		} else if errors.Is(err, io.EOF) {
			err = nil
		}
	case err != nil:
	case h.Size > maxMemberBytes || h.Typeflag != tar.TypeReg || h.Name == "":
		err = errors.New("a member is too large, or is no file")
	default:
		im.name, im.content = h.Name, make([]byte, h.Size)
		_, err = io.ReadFull(im.tar, im.content)
	}
	switch {
	case im.stream.N == 0:
		return problem.New(problem.TooLarge, "the archive unpacks to more than %d GiB", maxArchiveBytes>>30)
	case err != nil:
		return unreadable(err)
	}
	return nil
}

// decode parses the member's first line, and returns what follows that.
func (im *importer) decode(into any) (rest []byte, err error) {
	line, rest, _ := bytes.Cut(im.content, []byte("\n"))
	if schema.Wider(line) {
		return nil, errWide(im.name)
	}
	if err := json.Unmarshal(line, into); err != nil {
		return nil, unreadable(err)
	}
	return rest, nil
}

// each passes on the members whose names have a prefix, from the current one to the first other.
func (im *importer) each(ctx context.Context, prefix string, take func() error) error {
	for strings.HasPrefix(im.name, prefix) {
		if err := cmp.Or(ctx.Err(), take()); err != nil {
			return err
		}
		if err := im.next(); err != nil {
			return err
		}
	}
	return nil
}

func (im *importer) readManifest() error {
	if err := im.next(); err != nil {
		return err
	}
	if im.name != manifestMember {
		return unreadable(errors.New("it does not start with " + manifestMember))
	}
	_, err := im.decode(&im.manifest)
	switch {
	case im.Version > archiveVersion:
		return problem.New(problem.Invalid, "a newer Flint wrote this archive: upgrade Flint")
	case err != nil:
		return err
	case im.Version < 1 || im.Actors < 0:
		return unreadable(errors.New("its manifest is malformed"))
	case im.Actors > maxArchiveActors || len(im.Phases) > maxChangesShown:
		return problem.New(problem.TooLarge, "an archive may have up to %d sessions and %d changes of phase", maxArchiveActors, maxChangesShown)
	case slices.Contains(im.manifest.Tasks, nil):
		return unreadable(errors.New("a task is null"))
	}
	return im.next()
}

func (im *importer) takeRows(_ context.Context, d *draft) error {
	b := &Board{Tasks: im.manifest.Tasks}
	for i, t := range b.Tasks {
		t.place = int64(i + 1)
	}
	if err := b.settle(); err != nil {
		return err
	}
	d.renderTasks(b)
	for _, t := range b.Tasks {
		if err := d.putTask(t); err != nil {
			return err
		}
	}
	for i, change := range im.Phases {
		if change.Seq != im.Phases[0].Seq+int64(i) {
			return unreadable(errors.New("its changes of phase are out of order"))
		}
		d.recordPhase(change)
	}
	for others, a := range im.manifest.Agents {
		if slices.ContainsFunc(im.manifest.Agents[:others], func(b StoredAgent) bool { return b.Name == a.Name }) {
			return unreadable(errors.New("an agent comes twice"))
		}
		if err := d.putAgent(a, others); err != nil {
			return err
		}
	}
	return nil
}

func (im *importer) takeObjects(ctx context.Context, _ *draft) error {
	if err := im.each(ctx, objectMember, func() error { return im.intake.Add(im.content) }); err != nil {
		return err
	}
	return im.intake.Flush()
}

func (im *importer) takeTrees(ctx context.Context, d *draft) error {
	pinFiles, filesErr := im.intake.Pin(filesHolder(d.Name), im.Workspace.Files)
	pinDocuments, documentsErr := im.intake.Pin(documentsHolder(d.Name), im.Workspace.Documents)
	if err := cmp.Or(filesErr, documentsErr); err != nil {
		return err
	}
	im.WorkFolder().replace(d, im.Workspace.Files, pinFiles)
	im.Store.Documents().replace(d, im.Workspace.Documents, pinDocuments)
	d.Documents = im.Workspace.Documents
	documents, err := im.Store.Documents().tree(d.state)
	if err == nil {
		err = d.renderSpecs(ctx, files.New(documents, "/"))
	}
	return explain(err)
}

func (im *importer) takeActors(ctx context.Context, d *draft) error {
	arrival := im.journal.Arrival(d.Name)
	for range im.Actors {
		if !strings.HasPrefix(im.name, actorMember) {
			return unreadable(errors.New("a session is missing"))
		}
		if err := im.takeActor(ctx, arrival); err != nil {
			return err
		}
	}
	if im.name != "" {
		return unreadable(errors.New("it has members that its manifest does not count"))
	}
	rows, err := arrival.Finish()
	d.rows = append(d.rows, rows...)
	return err
}

func (im *importer) takeActor(ctx context.Context, arrival *journal.Arrival) error {
	var a archivedActor
	if _, err := im.decode(&a); err != nil {
		return err
	}
	if !travels(a.Portable) || len(a.Mail) > 0 && !isNamed(a.Portable) {
		return unreadable(errors.New("it holds something that is no session"))
	}
	if err := im.held.add(a.Portable); err != nil {
		return err
	}
	if err := arrival.Begin(a.Portable); err != nil {
		return err
	}
	for _, root := range a.Pins {
		pin, err := im.intake.Pin(arrival.Key(), root)
		if err == nil {
			err = arrival.Stage(pin)
		}
		if err != nil {
			return err
		}
	}
	if err := im.next(); err != nil {
		return err
	}
	if err := im.takeKeys(ctx, arrival, a.MoreKeys); err != nil {
		return err
	}
	return im.each(ctx, eventMember, func() error {
		var e journal.Event
		body, err := im.decode(&e)
		if err != nil {
			return err
		}
		e.Body = body
		return arrival.Add(ctx, &e)
	})
}

func (im *importer) takeKeys(ctx context.Context, arrival *journal.Arrival, count int) error {
	var last string
	err := im.each(ctx, keysMember, func() error {
		var keys map[string][]byte
		if _, err := im.decode(&keys); err != nil {
			return err
		}
		names := slices.Sorted(maps.Keys(keys))
		if len(names) == 0 || last != "" && names[0] <= last {
			return unreadable(errors.New("an actor's keys are out of order"))
		}
		last, count = names[len(names)-1], count-len(names)
		return arrival.AddKeys(keys)
	})
	if err == nil && count != 0 {
		return unreadable(errors.New("an actor has not as many keys as its record says"))
	}
	return err
}
