package backup

import (
	"archive/tar"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gofrs/flock"
	"github.com/klauspost/compress/zstd"

	"flint.example/flint/internal/blob"
	"flint.example/flint/internal/journal"
	"flint.example/flint/internal/problem"
	"flint.example/flint/internal/sandbox/layer"
	"flint.example/flint/internal/schema"
	"flint.example/flint/internal/snapshot"
)

const (
	// unpacking is where in the data folder a restore works, and restoreLock keeps a second one out.
	unpacking, restoreLock = "restore.partial", "restore.lock"
	maxManifest            = 64 << 20
	// maxName bounds a blob's name, and maxPadding what follows the last member.
	maxName, maxPadding = 255, 1 << 20
)

var errLargeManifest = problem.New(problem.TooLarge, "a backup's list of folders has at most %d MiB and %d JSON values", maxManifest>>20, schema.MaxValues)

// IsKeyFile reports the name of one of the data folder's secret files.
func IsKeyFile(name string) bool {
	return name == "token" || !strings.ContainsAny(name, `/\:`) && (path.Ext(name) == ".key" || path.Ext(name) == ".secret")
}

func damaged(cause error) error {
	return problem.New(problem.Invalid, "this is not a whole Flint backup: %s", cause.Error())
}

// Restore fills an empty data folder from an archive. The database comes last, so an interrupted
// restore can be run again. accept sees the manifest first, and may add keys to it.
func Restore(ctx context.Context, from io.Reader, dir string, accept func(*Manifest) error) (r Report, err error) {
	if err := checkEmpty(dir); err != nil {
		return r, err
	}
	lock, stage := flock.New(filepath.Join(dir, restoreLock)), filepath.Join(dir, unpacking)
	defer lock.Close()
	if free, err := lock.TryLock(); !free {
		return r, errors.Join(problem.New(problem.Conflict, "another restore is filling %s", dir), err)
	}
	if err := errors.Join(layer.RemoveAll(stage), os.Mkdir(stage, 0o700)); err != nil {
		return r, err
	}
	m, err := unpack(ctx, from, stage, accept, &r)
	if err == nil {
		r.Folders = len(m.Folders)
		err = withStore(ctx, stage, func(j *journal.Journal, store *snapshot.Store) error {
			for _, f := range m.Folders {
				if err := f.restore(ctx, store, stage); err != nil {
					return err
				}
			}
			return j.Exec(snapshot.Unpin(holder))
		})
	}
	if err == nil {
		err = checkEmpty(dir)
	}
	if err != nil {
		return r, errors.Join(err, layer.RemoveAll(stage))
	}
	return r, moveUp(stage, dir)
}

// checkEmpty lets pass what an interrupted restore has left.
func checkEmpty(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	has := func(name string) bool {
		return slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == name })
	}
	_, notMoving := os.Stat(filepath.Join(dir, unpacking, journal.File))
	for _, e := range entries {
		if name := e.Name(); name != unpacking && name != restoreLock && name != "lost+found" && (notMoving != nil || has(journal.File)) {
			return problem.New(problem.Conflict, "the data folder %s is not empty: set FLINT_DATA to a new folder, or move this one away", dir)
		}
	}
	return nil
}

func unpack(ctx context.Context, from io.Reader, stage string, accept func(*Manifest) error, r *Report) (*Manifest, error) {
	expanded, err := zstd.NewReader(from)
	if err != nil {
		return nil, err
	}
	defer expanded.Close()
	members, m := tar.NewReader(expanded), &Manifest{}
	expect := func(name string) error {
		h, err := members.Next()
		if err == nil && h.Name != name {
			err = fmt.Errorf("it lacks %s", name)
		} else if err == nil && name == manifestName && h.Size > maxManifest {
			err = errLargeManifest
		}
		return err
	}
	if err = expect(manifestName); err == nil {
		err = json.NewDecoder(schema.Narrow(io.NopCloser(members))).Decode(m)
	}
	if err == nil && m.Format != format {
		return nil, problem.New(problem.Invalid, "the backup has format %d, and this Flint reads %d: upgrade Flint", m.Format, format)
	} else if err == nil {
		err = expect(journal.File)
	}
	if problem.CodeOf(err) == problem.TooLarge {
		return nil, errLargeManifest
	} else if err != nil {
		return nil, damaged(err)
	}
	if err := accept(m); err != nil {
		return nil, err
	}
	// A folder of blobs writes each file whole, private and synced.
	files := blob.Open(stage)
	for name, key := range m.Keys {
		if !IsKeyFile(name) {
			return nil, damaged(fmt.Errorf("%.80q is not a key", name))
		} else if err := files.Put(ctx, name, strings.NewReader(key)); err != nil {
			return nil, err
		}
	}
	for name := journal.File; ; r.Blobs++ {
		if err := files.Put(ctx, name, source{members}); err != nil {
			return nil, err
		}
		h, err := members.Next()
		if errors.Is(err, io.EOF) {
			// The checksum of the whole comes at the very end.
			if _, err = io.CopyN(io.Discard, source{expanded}, maxPadding); err == io.EOF { //nolint:errorlint // Only the bare one is a clean end.
				return m, nil
			}
			return nil, cmp.Or(err, damaged(errors.New("much more follows its last member")))
		} else if err != nil {
			return nil, damaged(err)
		}
		if name = h.Name; len(name) > maxName || !fs.ValidPath(name) || path.Dir(path.Dir(name)) != blobDir || h.Typeflag != tar.TypeReg {
			return nil, damaged(fmt.Errorf("%.80q is not a blob", name))
		}
		if err := ctx.Err(); err != nil {
			return nil, err
		}
	}
}

// source tells the archive's errors from the disk's.
type source struct{ io.Reader }

func (s source) Read(p []byte) (int, error) {
	n, err := s.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = damaged(err)
	}
	return n, err
}

func moveUp(stage, dir string) error {
	entries, err := os.ReadDir(stage)
	for i := 0; i < len(entries) && err == nil; i++ {
		if name := entries[i].Name(); name != journal.File {
			if err = layer.RemoveAll(filepath.Join(dir, name)); err == nil {
				err = os.Rename(filepath.Join(stage, name), filepath.Join(dir, name))
			}
		}
	}
	if err == nil {
		err = os.Rename(filepath.Join(stage, journal.File), filepath.Join(dir, journal.File))
	}
	if err != nil {
		return err
	}
	return errors.Join(os.Remove(stage), blob.SyncDir(dir))
}
