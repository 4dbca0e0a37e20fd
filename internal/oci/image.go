// Package oci owns reading container images, from a registry or an archive. It trusts neither.
package oci

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"iter"
	"runtime"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"flint.example/flint/internal/problem"
	"flint.example/flint/internal/schema"
)

const (
	// maxLayers is twice what Docker allows.
	maxLayers = 256
	// maxDocument and maxValues bound a manifest, an index or a configuration.
	maxDocument, maxValues = 8 << 20, 100_000
	// maxPlain bounds the layers together once they are decompressed, with the headers of their members.
	maxPlain = MaxArchive + 4<<30
	// maxWindow bounds the memory that a Zstandard stream can claim.
	maxWindow = 128 << 20
	readAhead = 256 << 10
)

// Image is one image for Linux on this machine's architecture.
type Image struct {
	// ID is the digest of its configuration, which has the digests of its layers.
	ID        string
	Env       []string
	Dir, User string
	// Size is that of the layers as they are stored.
	Size int64

	blobs   []blob
	diffIDs []v1.Hash
}

// blob is a layer as it is stored.
type blob struct {
	size int64
	open func() (io.ReadCloser, error)
}

func platform() v1.Platform { return v1.Platform{OS: "linux", Architecture: runtime.GOARCH} }

// readDocument reads what is to be decoded whole.
func readDocument(r io.Reader) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(r, maxDocument+1))
	if len(text) > maxDocument || schema.Values(text) > maxValues {
		return nil, problem.New(problem.TooLarge, "an image's manifest or configuration, or a registry's answer, has more than %d MiB or %d JSON values",
			maxDocument>>20, maxValues)
	}
	return text, err
}

func newImage(config []byte, blobs []blob) (*Image, error) {
	file, err := v1.ParseConfigFile(bytes.NewReader(config))
	switch {
	case err != nil:
		return nil, problem.New(problem.Invalid, "the image's configuration is malformed: %w", err)
	case file.OS != "" && file.OS != "linux", file.Architecture != "" && file.Architecture != runtime.GOARCH:
		return nil, problem.New(problem.Invalid, "the image is for %.40q, and this machine runs %s", file.OS+"/"+file.Architecture, platform())
	case len(blobs) == 0 || len(blobs) != len(file.RootFS.DiffIDs):
		return nil, problem.New(problem.Invalid, "the image has %d layers, and its configuration names %d", len(blobs), len(file.RootFS.DiffIDs))
	case len(blobs) > maxLayers:
		return nil, problem.New(problem.TooLarge, "the image has more than %d layers", maxLayers)
	}
	c := file.Config
	im := &Image{ID: fmt.Sprintf("sha256:%x", sha256.Sum256(config)), Env: c.Env, Dir: c.WorkingDir, User: c.User, blobs: blobs, diffIDs: file.RootFS.DiffIDs}
	for _, b := range blobs {
		if b.size < 0 || b.size > MaxArchive-im.Size {
			return nil, problem.New(problem.TooLarge, "the image's layers are larger than %d GiB, or do not say their size", MaxArchive>>30)
		}
		im.Size += b.size
	}
	return im, nil
}

// Layers yields each layer as a tar archive, lowest first. One that is not what the configuration
// names fails in place of its end. Read is told how much of Size has been read.
func (im *Image) Layers(read func(int64)) iter.Seq2[io.Reader, error] {
	return func(yield func(io.Reader, error) bool) {
		counted, room := &counter{tell: read}, int64(maxPlain)
		for i, b := range im.blobs {
			stored, err := b.open()
			if err != nil {
				yield(nil, err)
				return
			}
			counted.Reader = stored
			plain, err := decompress(counted)
			more := yield(&checked{plain, sha256.New(), im.diffIDs[i], &room}, err)
			if err == nil {
				plain.Close()
			}
			if stored.Close(); !more || err != nil {
				return
			}
		}
	}
}

// decompress goes by the content, since archives name no media types and registries name wrong ones.
func decompress(r io.Reader) (io.ReadCloser, error) {
	buffered := bufio.NewReaderSize(r, readAhead)
	switch magic, _ := buffered.Peek(4); {
	case bytes.HasPrefix(magic, []byte{0x1f, 0x8b}):
		plain, err := gzip.NewReader(buffered)
		if err != nil {
			return nil, problem.New(problem.Invalid, "the image is damaged: %w", err)
		}
		return plain, nil
	case bytes.Equal(magic, []byte{0x28, 0xb5, 0x2f, 0xfd}):
		plain, err := zstd.NewReader(buffered, zstd.WithDecoderMaxWindow(maxWindow), zstd.WithDecoderConcurrency(1))
		if err != nil {
			return nil, err
		}
		return plain.IOReadCloser(), nil
	}
	return io.NopCloser(buffered), nil
}

type counter struct {
	io.Reader
	total int64
	tell  func(int64)
}

func (c *counter) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	c.total += int64(n)
	c.tell(c.total)
	return n, err
}

type checked struct {
	plain io.Reader
	sum   hash.Hash
	want  v1.Hash
	// room is shared by an image's layers.
	room *int64
}

func (c *checked) Read(p []byte) (int, error) {
	n, err := c.plain.Read(p)
	c.sum.Write(p[:n])
	*c.room -= int64(n)
	switch ended := errors.Is(err, io.EOF); {
	case *c.room < 0:
		return 0, problem.New(problem.TooLarge, "the image's layers decompress to more than %d GiB", maxPlain>>30)
	case ended && hex.EncodeToString(c.sum.Sum(nil)) != c.want.Hex:
		return n, problem.New(problem.Invalid, "the layer %.19s does not match its digest", c.want.String())
	case err != nil && !ended:
		return n, problem.New(problem.Invalid, "the layer %.19s is damaged or broke off: %s", c.want.String(), err.Error())
	}
	return n, err
}
