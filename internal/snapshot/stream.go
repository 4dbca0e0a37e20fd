package snapshot

import (
	"errors"
	"io"
	"slices"
	"syscall"

	"flint.example/flint/internal/vfs"
	"flint.example/flint/internal/vfs/tree"
)

// streamer is a reader as a tree.Streamer.
type streamer struct{ reader }

// Open implements tree.Streamer.
func (s streamer) Open(ref tree.Ref) (vfs.File, error) {
	c := &chunked{reader: s.reader}
	var size int64
	if ref != (tree.Ref{}) {
		kind, body, err := s.object(ref, kindChunk, kindList)
		if err == nil && kind == kindList {
			c.chunks, err = s.leaves(ref, nil)
		} else {
			c.chunks, c.body = []part{{ref, int64(len(body))}}, body
		}
		if err != nil {
			return nil, err
		}
	}
	for _, chunk := range c.chunks {
		if chunk.size > maxObject {
			return nil, damaged(ref, errMalformed)
		}
		size += chunk.size
		c.ends = append(c.ends, size)
	}
	return streamedFile{io.NewSectionReader(c, 0, size)}, nil
}

// chunked is a file's content. It is not safe for concurrent use.
type chunked struct {
	reader reader
	chunks []part
	// ends has the offset at which each chunk ends.
	ends []int64
	// body, unless nil, is that of the chunk with the index loaded.
	body   []byte
	loaded int
}

// ReadAt is called only for bytes within the file.
func (c *chunked) ReadAt(p []byte, offset int64) (n int, err error) {
	for n < len(p) {
		at := offset + int64(n)
		i, _ := slices.BinarySearch(c.ends, at+1)
		if chunk := c.chunks[i]; c.body == nil || c.loaded != i {
			_, body, err := c.reader.object(chunk.ref, kindChunk)
			if err != nil {
				return n, err
			} else if int64(len(body)) != chunk.size {
				return n, damaged(chunk.ref, errors.New("its size is not that in its list"))
			}
			c.body, c.loaded = body, i
		}
		n += copy(p[n:], c.body[int64(len(c.body))-(c.ends[i]-at):])
	}
	return n, nil
}

// streamedFile is a vfs.File that can only be read.
type streamedFile struct{ *io.SectionReader }

func (f streamedFile) Stat() (vfs.Info, error) { return vfs.Info{Size: f.Size()}, nil }
func (streamedFile) Write([]byte) (int, error) { return 0, syscall.EBADF }
func (streamedFile) Truncate(int64) error      { return syscall.EBADF }
func (streamedFile) Close() error              { return nil }
