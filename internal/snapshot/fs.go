package snapshot

import (
	"context"
	"io"
	"io/fs"
	"os"
	"path"
	"syscall"
	"time"

	"flint.example/flint/internal/journal"
	"flint.example/flint/internal/problem"
	"flint.example/flint/internal/vfs"
	"flint.example/flint/internal/vfs/tree"
)

// FS returns a pinned snapshot as a read-only file system, which loads it as needed and for as
// long as ctx lasts. An open file holds one chunk in memory. No link leads out of it.
func (s *Store) FS(ctx context.Context, root Root) fs.FS {
	if root.IsZero() {
		return readOnly{tree.New(tree.Limits{})}
	}
	return readOnly{tree.Load(streamer{reader{store: s, ctx: ctx}}, tree.Ref(root), tree.Limits{Bytes: DefaultBytes, Files: DefaultFiles})}
}

type readOnly struct{ tree *tree.Tree }

func (r readOnly) Open(name string) (fs.File, error) {
	if !fs.ValidPath(name) {
		return nil, vfs.Fail("open", name, fs.ErrInvalid)
	}
	info, err := r.tree.Stat("/" + name)
	if err != nil {
		return nil, vfs.Fail("open", name, err)
	}
	info.Name = path.Base(name)
	if info.IsDir() {
		entries, err := r.tree.ReadDir("/" + name)
		return &openDir{described{info}, entries}, vfs.Fail("open", name, err)
	}
	file, err := r.tree.OpenFile("/"+name, os.O_RDONLY, 0)
	if err != nil {
		return nil, vfs.Fail("open", name, err)
	}
	if size, _ := file.Seek(0, io.SeekEnd); size != info.Size { // A seek to either end cannot fail.
		return nil, vfs.Fail("open", name, problem.New(journal.Damaged, "its size is not that of its entry: %w", syscall.EIO))
	}
	_, err = file.Seek(0, io.SeekStart)
	return openFile{described{info}, file}, err
}

// described is a vfs.Info as an fs.FileInfo.
type described struct{ info vfs.Info }

func (d described) Name() string               { return d.info.Name }
func (d described) Size() int64                { return d.info.Size }
func (d described) Mode() fs.FileMode          { return d.info.Mode }
func (d described) ModTime() time.Time         { return d.info.ModTime }
func (d described) IsDir() bool                { return d.info.IsDir() }
func (d described) Sys() any                   { return nil }
func (d described) Stat() (fs.FileInfo, error) { return d, nil }

type openFile struct {
	described
	io.ReadSeekCloser
}

type openDir struct {
	described
	unread []vfs.Info
}

func (d *openDir) Read([]byte) (int, error) { return 0, vfs.Fail("read", d.Name(), syscall.EISDIR) }
func (d *openDir) Close() error             { return nil }

func (d *openDir) ReadDir(n int) ([]fs.DirEntry, error) {
	switch {
	case n > 0 && len(d.unread) == 0:
		return nil, io.EOF
	case n <= 0 || n > len(d.unread):
		n = len(d.unread)
	}
	entries := make([]fs.DirEntry, n)
	for i := range entries {
		entries[i] = fs.FileInfoToDirEntry(described{d.unread[i]})
	}
	d.unread = d.unread[n:]
	return entries, nil
}
