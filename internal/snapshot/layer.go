package snapshot

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"math"
	"net"
	"time"

	"flint.example/flint/internal/problem"
	"flint.example/flint/internal/vfs/tree"
)

// A layer is a snapshot with two entries: a directory of the names that it adds, changes or deletes,
// and a file of marks, which say of them what a plain snapshot does not.
const layerFiles, layerMarks = "files", "marks"

// The limits that a zero field of a layer's Limits stands for, and the size of the marks that are
// read and of those that are written.
const (
	LayerBytes  = 32 << 30
	LayerFiles  = 2_000_000
	maxMarks    = 512 << 20
	maxNewMarks = 256 << 20
)

func (l Limits) ofLayer() Limits {
	return Limits{Bytes: cmp.Or(l.Bytes, LayerBytes), Files: cmp.Or(l.Files, LayerFiles)}
}

// Special is what a name in a layer is beyond a file, a directory or a link. The values are stored.
type Special uint8

const (
	// Deletion hides the name in the layers below. It is stored as an empty file, and so is a FIFO.
	Deletion Special = iota + 1
	// Opaque is a directory that hides what the layers below have in it.
	Opaque
	FIFO
)

// Member is a name in a layer.
type Member struct {
	// Path is clean and relative.
	Path     string
	Mode     fs.FileMode
	Special  Special
	UID, GID int
	ModTime  time.Time
	// Target is a symbolic link's. SameAs is the earlier path of a file that has several.
	Target, SameAs string
	Size           int64
	// Inode and Changed tell a save whether a file is as it last was. They are not stored.
	Inode   uint64
	Changed time.Time
}

// mark describes a name that is special, or has an owner other than root.
type mark struct {
	path              string
	special, uid, gid uint64
}

// marks are in the order of a walk. They are kept in blocks, so that growing never copies them all.
type marks struct {
	blocks net.Buffers
	size   int
}

const marksBlock = 64 << 10

func (b *marks) add(m mark) error {
	if m == (mark{path: m.path}) {
		return nil
	}
	if len(b.blocks) == 0 || len(b.blocks[len(b.blocks)-1]) > marksBlock-2*maxPathLen {
		b.blocks = append(b.blocks, make([]byte, 0, marksBlock))
	}
	last := &b.blocks[len(b.blocks)-1]
	before := len(*last)
	*last = appendText(*last, m.path)
	for _, n := range [...]uint64{m.special, m.uid, m.gid} {
		*last = binary.AppendUvarint(*last, n)
	}
	if b.size += len(*last) - before; b.size > maxNewMarks {
		return problem.New(problem.TooLarge, "the names of a layer's deleted and owned files take more than %d MiB", maxNewMarks>>20)
	}
	return nil
}

// mark returns the zero mark at the end.
func (c *cursor) mark() (m mark) {
	if c.more() {
		m = mark{c.text(), c.number(), c.number(), c.number()}
	}
	if m.special > uint64(FIFO) || max(m.uid, m.gid) >= math.MaxUint32 {
		c.fail()
	}
	return m
}

var errNoLayer = problem.New(problem.Invalid, "the snapshot is not a layer")

// storeLayer stores a layer whose files' contents are stored, and returns its listing.
func (w *writer) storeLayer(files *listing, m marks, old *listing) (*listing, error) {
	top := &listing{notes: []note{{dir: files}, {}}}
	if was, _ := old.find(layerMarks); was.Bytes > 0 {
		if _, err := w.reuse(was.Ref, was.Bytes); err != nil {
			return top, err
		}
	}
	whole, err := putter(w.put).stream(nil, &m.blocks)
	if err != nil {
		return top, err
	}
	top.entries = []tree.Entry{
		{Name: layerFiles, Mode: plainDir},
		{Name: layerMarks, Mode: 0o644, Ref: whole.ref, Totals: tree.Totals{Bytes: whole.size}},
	}
	_, err = w.storeListing(top, old)
	return top, err
}

// layer returns the two entries of a pinned layer. Those of the zero Root are empty.
func (r reader) layer(root Root) (files, marked tree.Entry, err error) {
	entries, err := r.entries(tree.Ref(root))
	switch {
	case err != nil || root.IsZero():
		return files, marked, err
	case len(entries) != 2 || entries[0].Name != layerFiles || !entries[0].Mode.IsDir() ||
		entries[1].Name != layerMarks || !entries[1].Mode.IsRegular() || entries[1].Bytes > maxMarks:
		return files, marked, errNoLayer
	}
	return entries[0], entries[1], nil
}

// LayerTotals sums up the names of a pinned layer.
func (s *Store) LayerTotals(ctx context.Context, root Root) (tree.Totals, error) {
	files, _, err := reader{store: s, ctx: ctx}.layer(root)
	return files.Totals, err
}

// LayerDir is Sub for a directory at the top of a layer.
func (s *Store) LayerDir(ctx context.Context, root Root, name string) (*Pending, error) {
	files, _, err := reader{store: s, ctx: ctx}.layer(root)
	if err != nil {
		return nil, err
	}
	p, err := s.Sub(ctx, Root(files.Ref), name)
	if err == nil {
		p.writer.base = root
	}
	return p, err
}

// ReadLayer visits the members of a pinned layer, in order and parents first. Content reads a file
// during the call. Later members are fetched meanwhile, each with its first chunk.
func (s *Store) ReadLayer(ctx context.Context, root Root, visit func(m Member, content io.Reader) error) error {
	const membersAhead = 64
	type fetched struct {
		Member
		content io.Reader
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	queue := make(chan fetched, membersAhead)
	var err error
	go func() {
		defer close(queue)
		err = reader{store: s, ctx: ctx}.members(root, func(m Member, content io.Reader) error {
			queue <- fetched{m, content}
			return ctx.Err()
		})
	}()
	for f := range queue {
		if ctx.Err() == nil {
			if err := visit(f.Member, f.content); err != nil {
				stop(err)
			}
		}
	}
	return cmp.Or(context.Cause(ctx), err)
}

func (r reader) members(root Root, visit func(m Member, content io.Reader) error) error {
	first := map[uint64]string{}
	files, marked, err := r.layer(root)
	if err != nil {
		return err
	}
	var c cursor
	if c.rest, err = r.store.Content(r.ctx, &marked); err != nil {
		return err
	}
	next := c.mark()
	err = r.walk(files.Ref, "", func(name string, e *tree.Entry) error {
		m := Member{Path: name, Mode: e.Mode, ModTime: time.Unix(0, e.ModTime), Target: e.Target, SameAs: first[e.Link]}
		if next.path == name {
			m.Special, m.UID, m.GID = Special(next.special), int(next.uid), int(next.gid)
			next = c.mark()
		}
		if e.Link != 0 && m.SameAs == "" {
			first[e.Link] = name
		}
		if !e.Mode.IsRegular() {
			return visit(m, nil)
		}
		chunks, err := r.chunks(e.Ref, e.Bytes, nil)
		if m.Size = e.Bytes; err != nil {
			return err
		}
		content := &fileContent{reader: r, chunks: chunks}
		if _, err := content.Read(nil); err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		return visit(m, content)
	})
	if err == nil && (c.err != nil || next.path != "") {
		return errNoLayer
	}
	return err
}

// fileContent reads a stored file chunk by chunk.
type fileContent struct {
	reader
	chunks []part
	unread []byte
}

func (f *fileContent) Read(p []byte) (n int, err error) {
	if len(f.unread) == 0 {
		if len(f.chunks) == 0 {
			return 0, io.EOF
		}
		if _, f.unread, err = f.object(f.chunks[0].ref, kindChunk); err != nil {
			return 0, err
		}
		f.chunks = f.chunks[1:]
	}
	n = copy(p, f.unread)
	f.unread = f.unread[n:]
	return n, nil
}

// WriteTo saves io.Copy its buffer.
func (f *fileContent) WriteTo(w io.Writer) (total int64, err error) {
	for err == nil {
		var n int
		if _, err = f.Read(nil); err == nil {
			n, err = w.Write(f.unread)
			f.unread, total = nil, total+int64(n)
		} else if errors.Is(err, io.EOF) {
			return total, nil
		}
	}
	return total, err
}
