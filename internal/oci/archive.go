package oci

import (
	"archive/tar"
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"path"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"flint.example/flint/internal/problem"
)

const (
	// MaxArchive bounds an archive, once it is decompressed.
	MaxArchive = 32 << 30
	maxMembers = 100_000
	// maxNames bounds the members' names and targets together, and maxPadding what is read after the last member.
	maxNames, maxPadding = 16 << 20, 16 << 20
	// maxDocuments bounds the indexes and manifests that are read to find an image.
	maxDocuments = 64
)

// CopyArchive copies an archive in the form that OpenArchive needs: without gzip or Zstandard. It stops
// at the first header that OpenArchive would refuse.
func CopyArchive(to io.Writer, archive io.Reader) error {
	plain, err := decompress(archive)
	if err != nil {
		return err
	}
	defer plain.Close()
	bounded, buffered := &io.LimitedReader{R: plain, N: MaxArchive + 1}, bufio.NewWriterSize(to, readAhead)
	if err = eachMember(io.TeeReader(bounded, buffered), func(*tar.Header) {}); err == nil {
		// The checksum of a compressed stream comes after the padding.
		_, err = io.Copy(io.Discard, io.LimitReader(bounded, maxPadding))
	}
	// A write that has failed fails again here, and is then no fault of the archive.
	switch err = cmp.Or(buffered.Flush(), err); {
	case bounded.N == 0:
		return errLargeArchive()
	case err != nil && problem.CodeOf(err) == problem.Internal:
		return problem.New(problem.Invalid, "cannot copy the image's archive: %w", err)
	}
	return err
}

func errLargeArchive() error {
	return problem.New(problem.TooLarge, "the image's archive is larger than %d GiB", MaxArchive>>30)
}

// eachMember calls visit with file at the start of each member's content.
func eachMember(file io.Reader, visit func(*tar.Header)) error {
	for r, count, names := tar.NewReader(file), 0, 0; ; count++ {
		h, err := r.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil && problem.CodeOf(err) != problem.Internal:
			return err
		case err != nil:
			return problem.New(problem.Invalid, "the image's archive is no whole tar file: %w", err)
		case h.Size > MaxArchive:
			return errLargeArchive()
		}
		if names += len(h.Name) + len(h.Linkname); count == maxMembers || names > maxNames {
			return problem.New(problem.TooLarge, "the image's archive has more than %d members, or %d MiB of names", maxMembers, maxNames>>20)
		}
		visit(h)
	}
}

// archive knows where the members of a tar file are. No name in it ever reaches the host.
type archive struct {
	members map[string]*io.SectionReader
	// links has the targets of symbolic links, by which `docker save` repeats a layer.
	links     map[string]string
	documents int
}

// OpenArchive reads what `docker save` writes, or a tar file of an OCI layout, with one image for this
// machine. The image reads from file.
func OpenArchive(file *io.SectionReader) (*Image, error) {
	a := archive{members: map[string]*io.SectionReader{}, links: map[string]string{}}
	err := eachMember(file, func(h *tar.Header) {
		switch name := path.Clean("/" + h.Name); h.Typeflag {
		case tar.TypeReg:
			start, _ := file.Seek(0, io.SeekCurrent) // A section cannot fail to say where it is.
			a.members[name] = io.NewSectionReader(file, start, h.Size)
		case tar.TypeSymlink:
			a.links[name] = path.Join(path.Dir(name), h.Linkname)
		}
	})
	switch {
	case err != nil:
		return nil, err
	case a.members["/manifest.json"] != nil:
		return a.saved()
	case a.members["/index.json"] != nil:
		return a.layout()
	}
	return nil, problem.New(problem.Invalid, "the archive has neither manifest.json nor index.json: make it with `docker save`, not `docker export`")
}

func (a *archive) member(name string) (*io.SectionReader, error) {
	name = path.Clean("/" + name)
	for _, name := range []string{name, a.links[name]} {
		if m := a.members[name]; m != nil {
			return io.NewSectionReader(m, 0, m.Size()), nil
		}
	}
	return nil, problem.New(problem.Invalid, "the image's archive lacks %.200q", name[1:])
}

func (a *archive) read(name string) ([]byte, error) {
	m, err := a.member(name)
	if err != nil {
		return nil, err
	}
	if a.documents++; a.documents > maxDocuments {
		return nil, problem.New(problem.TooLarge, "the image's archive has more than %d manifests", maxDocuments)
	}
	return readDocument(m)
}

func (a *archive) decode(name string, into any) error {
	text, err := a.read(name)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(text, into); err != nil {
		return problem.New(problem.Invalid, "%.200q in the image's archive is malformed: %w", name, err)
	}
	return nil
}

// parts names the members that make an image.
type parts struct {
	Config string
	Layers []string
}

func (a *archive) image(found []parts) (*Image, error) {
	if found = slices.CompactFunc(found, func(a, b parts) bool { return a.Config == b.Config }); len(found) != 1 {
		return nil, problem.New(problem.Invalid, "the archive has %d images for %s: save just one", len(found), platform())
	}
	config, err := a.read(found[0].Config)
	if err != nil {
		return nil, err
	}
	blobs := make([]blob, len(found[0].Layers))
	for i, name := range found[0].Layers {
		m, err := a.member(name)
		if err != nil {
			return nil, err
		}
		blobs[i] = blob{m.Size(), func() (io.ReadCloser, error) { return io.NopCloser(m), nil }}
	}
	return newImage(config, blobs)
}

func (a *archive) saved() (*Image, error) {
	var found []parts
	if err := a.decode("manifest.json", &found); err != nil {
		return nil, err
	}
	return a.image(found)
}

func (a *archive) layout() (*Image, error) {
	var found []parts
	blobOf := func(d v1.Descriptor) string { return path.Join("blobs", d.Digest.Algorithm, d.Digest.Hex) }
	for queue := []string{"index.json"}; len(queue) > 0; queue = queue[1:] {
		// An index has the first field, and a manifest the others.
		var document struct {
			Manifests []v1.Descriptor
			Config    *v1.Descriptor
			Layers    []v1.Descriptor
		}
		if err := a.decode(queue[0], &document); err != nil {
			return nil, err
		}
		for _, d := range document.Manifests {
			if d.Platform == nil || d.Platform.Satisfies(platform()) {
				queue = append(queue, blobOf(d))
			}
		}
		if document.Config != nil && document.Config.MediaType.IsConfig() {
			p := parts{Config: blobOf(*document.Config)}
			for _, d := range document.Layers {
				p.Layers = append(p.Layers, blobOf(d))
			}
			found = append(found, p)
		}
	}
	return a.image(found)
}
