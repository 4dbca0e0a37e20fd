package snapshot

import (
	"context"
	"errors"
	"io/fs"

	"flint.example/flint/internal/journal"
	"flint.example/flint/internal/problem"
	"flint.example/flint/internal/vfs/tree"
)

// Objects passes to send the objects that pinned roots reach, each once and after all that it
// names. Unlike a tar archive, they give the same roots in another store. It refuses more than an intake holds.
func (s *Store) Objects(ctx context.Context, roots []Root, send func(object []byte) error) error {
	r, sent, nameBytes := reader{store: s, ctx: ctx}, map[tree.Ref]bool{{}: true}, 0
	var visit func(ref tree.Ref) error
	visit = func(ref tree.Ref) error {
		if sent[ref] {
			return nil
		}
		sent[ref] = true
		kind, body, err := r.object(ref, kindChunk, kindPage, kindList)
		if err != nil {
			return err
		}
		named, bounds, err := namedBy(kind, body)
		if err != nil {
			return damaged(ref, err)
		}
		nameBytes += bounds
		if err := checkRoom(len(sent), nameBytes); err != nil {
			return err
		}
		for _, ref := range named {
			if err := visit(ref); err != nil {
				return err
			}
		}
		return send(append([]byte{kind}, body...))
	}
	for _, root := range roots {
		if err := visit(tree.Ref(root)); err != nil {
			return err
		}
	}
	return nil
}

// namedBy also returns the bytes of a page's first and last name.
func namedBy(kind byte, body []byte) (refs []tree.Ref, bounds int, err error) {
	var entries []tree.Entry
	var parts []part
	switch kind {
	case kindPage:
		entries, err = decodePage(body)
	case kindList:
		_, parts, err = decodeList(body)
	}
	for i := range entries {
		refs = append(refs, entries[i].Ref)
	}
	for _, p := range parts {
		refs = append(refs, p.ref)
	}
	if len(entries) > 0 {
		bounds = len(entries[0].Name) + len(entries[len(entries)-1].Name)
	}
	return refs, bounds, err
}

// checkRoom bounds what an intake keeps in memory.
func checkRoom(objects, nameBytes int) error {
	if objects > maxIntakeObjects {
		return problem.New(problem.TooLarge, "the snapshots have more than %d objects", maxIntakeObjects)
	}
	if nameBytes > maxNameBytes {
		return problem.New(problem.TooLarge, "the names that start and end the snapshots' directories take more than %d MiB", maxNameBytes>>20)
	}
	return nil
}

// The bounds of an intake. Those of a directory leave room for a work folder at its own limits
// inside a larger tree.
const (
	maxIntakeObjects = 4 << 20
	maxIntakeBytes   = 2 * DefaultBytes
	maxIntakeNames   = 2 * DefaultFiles
	maxIntakeHeight  = 2 * MaxDepth
	maxListLevel     = 16
)

// Intake stores what Objects has sent, without trusting it. An object may name only earlier ones
// of the same intake, so it cannot lay claim to what the store holds for others, and all that it
// says of them must be true.
type Intake struct {
	writer *writer
	files  map[tree.Ref]fileFacts
	dirs   map[tree.Ref]dirFacts
	// nameBytes counts the names in dirs against maxNameBytes.
	nameBytes int
}

// fileFacts describes a chunk, whose depth is 0, or a list of them.
type fileFacts struct{ depth, size, chunks int64 }

// dirFacts describes a page, whose depth is 0, or a list of them.
type dirFacts struct {
	depth int64
	tree.Totals
	// names counts omitted entries too.
	names       int64
	first, last string
}

// Intake begins one. Its objects last until Close, and after that only if they are pinned.
func (s *Store) Intake(ctx context.Context) (*Intake, error) {
	in := &Intake{s.newWriter(ctx, Root{}), map[tree.Ref]fileFacts{}, map[tree.Ref]dirFacts{{}: {}}, 0}
	return in, in.writer.takeLease()
}

// Close ends the intake.
func (in *Intake) Close() { in.writer.abandon() }

var errUntrue = errors.New("it names an object that has not come before it, or describes one wrongly")

// Add checks and stores the next object.
func (in *Intake) Add(object []byte) error {
	if err := checkRoom(len(in.files)+len(in.dirs), in.nameBytes); err != nil {
		return err
	}
	if len(object) == 0 {
		return problem.New(problem.Invalid, "a snapshot object is empty")
	}
	kind, body := object[0], object[1:]
	ref, err := in.writer.put(kind, body)
	if err != nil {
		return err
	}
	switch {
	case kind == kindChunk && len(body) > 0 && len(body) <= maxChunk:
		in.files[ref] = fileFacts{size: int64(len(body)), chunks: 1}
	case kind == kindPage:
		in.dirs[ref], err = in.page(body)
	case kind == kindList:
		err = in.list(ref, body)
	default:
		err = errMalformed
	}
	if err != nil {
		return problem.New(problem.Invalid, "snapshot object %x is refused: %w", ref[:8], err)
	}
	return nil
}

func (in *Intake) page(body []byte) (dirFacts, error) {
	// An entry takes twenty times its bytes once it is decoded, so those of a large page are counted first.
	for c, n := (cursor{rest: body}), 0; len(body) > maxIntakeNames && c.more(); n++ {
		if c.entry(); n == maxIntakeNames {
			return dirFacts{}, errOversized
		}
	}
	entries, err := decodePage(body)
	if err != nil || len(entries) == 0 {
		return dirFacts{}, err
	}
	facts := dirFacts{Totals: tree.Sum(entries), first: entries[0].Name, last: entries[len(entries)-1].Name}
	in.nameBytes += len(facts.first) + len(facts.last)
	for i := range entries {
		e := &entries[i]
		if len(e.Name) > maxPathLen || len(e.Target) > maxPathLen || !in.truthful(e) {
			return facts, errUntrue
		}
		facts.names += 1 + in.dirs[e.Ref].names
	}
	return facts, facts.check()
}

func (in *Intake) truthful(e *tree.Entry) bool {
	switch {
	case e.Omitted() || e.Mode&fs.ModeSymlink != 0:
		return true
	case e.Mode.IsDir():
		dir, known := in.dirs[e.Ref]
		return known && dir.Totals == e.Totals
	case e.Bytes == 0:
		return e.Ref == tree.Ref{}
	}
	file := in.files[e.Ref]
	return file.size == e.Bytes && (file.depth == 0) == (e.Bytes <= minChunk)
}

var errOversized = errors.New("it stands for more than a snapshot may hold")

func (d *dirFacts) check() error {
	if d.Bytes > maxIntakeBytes || d.names > maxIntakeNames || d.Height > maxIntakeHeight {
		return errOversized
	}
	return nil
}

func (in *Intake) list(ref tree.Ref, body []byte) (err error) {
	level, parts, err := decodeList(body)
	switch {
	case err != nil || len(parts) == 0 || level > maxListLevel:
		return errMalformed
	case parts[0].size > 0:
		in.files[ref], err = in.chunkList(int64(level), parts)
	default:
		in.dirs[ref], err = in.pageList(int64(level), parts)
	}
	return err
}

func (in *Intake) chunkList(level int64, parts []part) (fileFacts, error) {
	facts := fileFacts{depth: level + 1}
	for _, p := range parts {
		below, known := in.files[p.ref]
		if !known || below.depth != level || below.size != p.size {
			return facts, errUntrue
		}
		facts.size, facts.chunks = facts.size+below.size, facts.chunks+below.chunks
	}
	// Only a file's last chunk is short.
	if facts.size > maxIntakeBytes || facts.chunks > facts.size/minChunk+1 {
		return facts, errOversized
	}
	return facts, nil
}

func (in *Intake) pageList(level int64, parts []part) (dirFacts, error) {
	facts := dirFacts{depth: level + 1, first: in.dirs[parts[0].ref].first}
	for _, p := range parts {
		// An unknown or empty page has no first name.
		below := in.dirs[p.ref]
		if below.depth != level || below.first <= facts.last {
			return facts, errUntrue
		}
		facts.Add(below.Totals)
		facts.names, facts.last = facts.names+below.names, below.last
	}
	return facts, facts.check()
}

// Flush makes all objects durable and readable. None may be added afterwards.
func (in *Intake) Flush() error {
	if err := in.writer.flush(); err != nil {
		return err
	}
	return in.writer.store.journal.Exec(in.writer.inline...)
}

// Pin returns the statement by which holder keeps one of the intake's snapshots. It must be
// committed between Flush and Close.
func (in *Intake) Pin(holder string, root Root) (journal.Stmt, error) {
	if _, known := in.dirs[tree.Ref(root)]; !known {
		return journal.Stmt{}, problem.New(problem.Invalid, "snapshot %s is missing", root)
	}
	return pin(holder, root, Root{}), nil
}
