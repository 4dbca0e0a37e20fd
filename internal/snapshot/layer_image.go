package snapshot

import (
	"archive/tar"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"iter"
	"maps"
	"math"
	"path"
	"slices"
	"strings"

	"flint.example/flint/internal/problem"
	"flint.example/flint/internal/vfs/tree"
)

const (
	// In an image's layer, a name with this prefix deletes the rest of the name from the layers
	// below, and the opaque name deletes all that they have in its directory.
	whiteoutPrefix, opaqueName = ".wh.", ".wh..wh..opq"
	// maxPadding bounds what may follow the end of a layer's archive.
	maxPadding = 16 << 20
)

// ImportImage stores an OCI image's uncompressed layers, lowest first, as one layer that is a whole
// root file system, with the directory dir added if they lack it. It refuses what Import does, but
// takes an absolute path as one from the image's root, and leaves out devices and FIFOs. It reads
// each layer to its end, where a reader can report a wrong digest.
func (s *Store) ImportImage(ctx context.Context, layers iter.Seq2[io.Reader, error], dir string, limits Limits) (*Pending, error) {
	var f flattener
	f.writer, f.top.children = s.newWriter(ctx, Root{}), map[string]*member{}
	f.meter.Limits, f.meter.of = limits.ofLayer(), "the image"
	return f.writer.finish(f.run(layers, dir))
}

// flattener applies archives to one tree of members. Their ids rise from layer to layer.
type flattener struct {
	importer
	// last is the id of the last member, and lower that of the last one of the layers below.
	last, lower uint64
	// cleared has the digests of the paths that this layer has deleted.
	cleared map[[sha256.Size]byte]bool
	// relinked has this layer's hard links, whose ids may be those of files in lower ones.
	relinked map[namedMember]bool
}

type namedMember struct {
	*member
	name string
}

func (f *flattener) run(layers iter.Seq2[io.Reader, error], dir string) (tree.Ref, error) {
	for layer, err := range layers {
		if err == nil {
			err = f.apply(layer)
		}
		if err != nil {
			return tree.Ref{}, err
		}
	}
	if dir = strings.TrimLeft(path.Clean("/"+dir), "/"); f.find(dir) == nil {
		// A directory below a link is left to the image.
		if err := f.add(&tar.Header{Name: dir, Typeflag: tar.TypeDir, Mode: 0o755}, 0); err != nil && problem.CodeOf(err) != problem.Invalid {
			return tree.Ref{}, err
		}
	}
	var m marks
	if err := f.markOwners(&m, &f.top, ""); err != nil {
		return tree.Ref{}, err
	}
	top, err := f.writer.storeLayer(f.top.listing(), m, nil)
	return top.ref, err
}

func (f *flattener) apply(layer io.Reader) error {
	f.archive, f.lower, f.cleared, f.relinked = tar.NewReader(layer), f.last, map[[sha256.Size]byte]bool{}, map[namedMember]bool{}
	for {
		h, err := f.archive.Next()
		if errors.Is(err, io.EOF) {
			if _, err = io.CopyN(io.Discard, layer, maxPadding); errors.Is(err, io.EOF) {
				return nil
			}
			err = cmp.Or(err, errors.New("much more follows the end of its archive"))
		}
		if err != nil {
			return problem.New(problem.Invalid, "cannot read a layer of the image: %w", err)
		}
		if err := cmp.Or(f.writer.ctx.Err(), f.take(h)); err != nil {
			return err
		}
	}
}

func (f *flattener) take(h *tar.Header) error {
	if h.Name = strings.TrimLeft(h.Name, "/"); h.Typeflag == tar.TypeLink {
		h.Linkname = strings.TrimLeft(h.Linkname, "/")
	}
	elems, ok := split(h.Name)
	if !ok || len(elems) == 0 || h.Typeflag == tar.TypeXGlobalHeader {
		return f.add(h, 0)
	}
	at, name := strings.Join(elems[:len(elems)-1], "/"), elems[len(elems)-1]
	parent := f.find(at)
	deleted, isWhiteout := strings.CutPrefix(name, whiteoutPrefix)
	switch {
	case isWhiteout && !validName(deleted):
		return refuse(h, "deletes no name in its directory")
	case min(h.Uid, h.Gid) < 0 || int64(max(h.Uid, h.Gid)) >= math.MaxUint32:
		return refuse(h, "has an owner that cannot exist")
	case h.Typeflag == tar.TypeChar || h.Typeflag == tar.TypeBlock || h.Typeflag == tar.TypeFifo:
		isWhiteout = true
	}
	if parent != nil && (isWhiteout || h.Typeflag != tar.TypeDir && parent.children[name].isDir()) {
		digest := sha256.Sum256([]byte(at + "/" + name))
		switch {
		case f.cleared[digest]:
		case name == opaqueName:
			f.dropAllLower(parent)
		default:
			f.dropLower(parent, deleted)
		}
		f.cleared[digest] = true
	}
	if isWhiteout {
		return f.meter.take(max(h.Size, 0), 0)
	}
	if f.last++; h.Typeflag == tar.TypeLink {
		f.relinked[namedMember{f.find(h.Linkname), strings.Clone(name)}] = true
	}
	return f.add(h, f.last)
}

func (m *member) isDir() bool { return m != nil && m.children != nil }

// dropLower removes a name and what is below it, but for what this layer has put there.
func (f *flattener) dropLower(dir *member, name string) {
	if m := dir.children[name]; m != nil && !f.relinked[namedMember{m, name}] {
		if f.dropAllLower(m); m.id <= f.lower && len(m.children) == 0 {
			delete(dir.children, name)
		}
	}
}

func (f *flattener) dropAllLower(dir *member) {
	for name := range dir.children {
		f.dropLower(dir, name)
	}
}

func (f *flattener) markOwners(all *marks, dir *member, at string) error {
	for _, name := range slices.Sorted(maps.Keys(dir.children)) {
		child := dir.children[name]
		m := mark{path: path.Join(at, name), uid: uint64(child.uid), gid: uint64(child.gid)}
		if err := cmp.Or(all.add(m), f.markOwners(all, child, m.path)); err != nil {
			return err
		}
	}
	return nil
}
