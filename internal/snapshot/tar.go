package snapshot

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"flint.example/flint/internal/problem"
	"flint.example/flint/internal/vfs"
	"flint.example/flint/internal/vfs/tree"
)

// Export writes a snapshot as a tar archive.
func (s *Store) Export(ctx context.Context, root Root, w io.Writer) error {
	r, archive, first := reader{store: s, ctx: ctx}, tar.NewWriter(w), map[uint64]string{}
	err := r.walk(tree.Ref(root), "", func(name string, e *tree.Entry) error {
		h := &tar.Header{Name: name, Mode: int64(vfs.UnixBits(e.Mode)), ModTime: time.Unix(0, e.ModTime), Format: tar.FormatPAX}
		switch {
		case e.Mode.IsDir():
			h.Typeflag, h.Name = tar.TypeDir, name+"/"
		case first[e.Link] != "":
			h.Typeflag, h.Linkname = tar.TypeLink, first[e.Link]
		case e.Mode.IsRegular():
			h.Typeflag, h.Size = tar.TypeReg, e.Bytes
		default:
			h.Typeflag, h.Linkname = tar.TypeSymlink, e.Target
		}
		if e.Link != 0 {
			first[e.Link] = cmp.Or(first[e.Link], name)
		}
		if err := archive.WriteHeader(h); err != nil {
			return err
		}
		return r.copyFile(archive, e.Ref, h.Size)
	})
	if err != nil {
		return err
	}
	return archive.Close()
}

const (
	// maxPathLen bounds a member's path and a link's target.
	maxPathLen = 4095
	// maxNameBytes bounds an archive's names, without their directories, and its links' targets
	// together. They stay in memory until its end.
	maxNameBytes = 128 << 20
)

// Import snapshots an uncompressed tar archive, which need not be trusted. It refuses members
// that lead out of the archive or through a link, and devices and FIFOs. Of two members with one
// path the later wins.
func (s *Store) Import(ctx context.Context, archive io.Reader, limits Limits) (*Pending, error) {
	im := importer{writer: s.newWriter(ctx, Root{}), archive: tar.NewReader(archive), top: member{children: map[string]*member{}}}
	im.meter.Limits, im.meter.of = limits, "the archive"
	return im.writer.finish(im.run())
}

type importer struct {
	writer  *writer
	archive *tar.Reader
	meter   meter
	top     member
	// nameBytes counts against maxNameBytes.
	nameBytes int
}

// keep counts a name or a target that stays in memory.
func (im *importer) keep(text string) error {
	if im.nameBytes += len(text); im.nameBytes > maxNameBytes {
		return problem.New(problem.TooLarge, "%s is too large for a snapshot: its names and links' targets take more than %d MiB", im.meter.of, maxNameBytes>>20)
	}
	return nil
}

// member is a file of an archive, which its hard links share. It is smaller than an entry, as there
// may be millions.
type member struct {
	id             uint64
	mode           fs.FileMode
	uid, gid       uint32
	linked         bool
	modTime, bytes int64
	target         string
	ref            tree.Ref
	children       map[string]*member
}

func (im *importer) run() (tree.Ref, error) {
	for id := uint64(1); ; id++ {
		h, err := im.archive.Next()
		if errors.Is(err, io.EOF) {
			return im.writer.storeListing(im.top.listing(), nil)
		}
		if err != nil {
			return tree.Ref{}, problem.New(problem.Invalid, "cannot read the tar archive: %w", err)
		}
		if err := cmp.Or(im.writer.ctx.Err(), im.add(h, id)); err != nil {
			return tree.Ref{}, err
		}
	}
}

func refuse(h *tar.Header, why string) error {
	return problem.New(problem.Invalid, "the archive's member %.200q %s", h.Name, why)
}

// split returns the elements of a path, or false if it is not plainly inside the archive.
func split(name string) ([]string, bool) {
	elems := slices.DeleteFunc(strings.Split(name, "/"), func(elem string) bool { return elem == "" || elem == "." })
	bad := func(elem string) bool { return !validName(elem) || len(elem) > tree.DefaultNameLen }
	return elems, len(name) <= maxPathLen && !path.IsAbs(name) && !slices.ContainsFunc(elems, bad)
}

func (im *importer) add(h *tar.Header, id uint64) error {
	elems, ok := split(h.Name)
	switch {
	case h.Typeflag == tar.TypeXGlobalHeader, ok && len(elems) == 0 && h.Typeflag == tar.TypeDir:
		return im.meter.take(0, 0)
	case !ok || len(elems) == 0:
		return refuse(h, "has a path that is too long or leads outside")
	}
	m, err := im.read(h, id, len(elems)-1)
	if err != nil {
		return err
	}
	dir := &im.top
	for _, elem := range elems[:len(elems)-1] {
		if dir.children[elem] == nil {
			if err := cmp.Or(im.meter.take(0, 0), im.keep(elem)); err != nil {
				return err
			}
			dir.children[strings.Clone(elem)] = &member{mode: plainDir, modTime: m.modTime, children: map[string]*member{}}
		}
		if dir = dir.children[elem]; dir.children == nil {
			return refuse(h, "lies below a link or a file")
		}
	}
	name := strings.Clone(elems[len(elems)-1])
	if old := dir.children[name]; old != nil && len(old.children) > 0 {
		if m.children == nil {
			return refuse(h, "would replace a directory")
		}
		m.children = old.children
	}
	dir.children[name] = m
	return cmp.Or(im.keep(name), im.keep(m.target))
}

// read stores the content of the member that h starts.
func (im *importer) read(h *tar.Header, id uint64, depth int) (*member, error) {
	m := &member{id: id, mode: vfs.FromUnixBits(uint32(h.Mode)), uid: uint32(h.Uid), gid: uint32(h.Gid), modTime: tree.Nanos(h.ModTime)}
	switch h.Typeflag {
	case tar.TypeDir:
		m.mode, m.children = m.mode|fs.ModeDir, map[string]*member{}
	case tar.TypeSymlink:
		if h.Linkname == "" || len(h.Linkname) > maxPathLen {
			return nil, refuse(h, "is a link whose target is empty or too long")
		}
		m.mode, m.target = fs.ModeSymlink|fs.ModePerm, strings.Clone(h.Linkname)
	case tar.TypeLink:
		if m = im.find(h.Linkname); m == nil || m.children != nil {
			return nil, refuse(h, "is a hard link to no earlier file")
		}
		m.linked = true
	case tar.TypeReg, tar.TypeGNUSparse:
		if err := im.meter.take(h.Size, depth); err != nil {
			return nil, err
		}
		whole, err := putter(im.writer.put).stream(nil, im.archive)
		if errors.Is(err, io.ErrUnexpectedEOF) {
			err = refuse(h, "is cut short")
		}
		m.ref, m.bytes = whole.ref, whole.size
		return m, err
	default:
		return nil, refuse(h, "is not a file, a directory or a link")
	}
	return m, im.meter.take(m.bytes+int64(len(m.target)), depth)
}

func (im *importer) find(name string) *member {
	elems, ok := split(name)
	if !ok {
		return nil
	}
	m := &im.top
	for _, elem := range elems {
		if m = m.children[elem]; m == nil {
			break
		}
	}
	return m
}

// listing empties the directory as it goes, so that the tree is not in memory twice.
func (m *member) listing() *listing {
	names := slices.AppendSeq(make([]string, 0, len(m.children)), maps.Keys(m.children))
	slices.Sort(names)
	l := &listing{entries: make([]tree.Entry, len(names)), notes: make([]note, len(names))}
	for i, name := range names {
		child := m.children[name]
		delete(m.children, name)
		l.entries[i] = tree.Entry{Name: name, Mode: child.mode, ModTime: child.modTime, Target: child.target, Ref: child.ref, Totals: tree.Totals{Bytes: child.bytes}}
		if l.notes[i] = (note{stamp: stamp{inode: child.id}, linked: child.linked}); child.children != nil {
			l.notes[i].dir = child.listing()
		}
	}
	return l
}
