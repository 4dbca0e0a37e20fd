// Package backup owns the archive of a single node: writing one while the node runs, and making a
// data folder from it. It also copies an installation's blobs. docs/storage.md describes the format.
package backup

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"github.com/klauspost/compress/zstd"

	"flint.example/flint/internal/blob"
	"flint.example/flint/internal/journal"
	"flint.example/flint/internal/sandbox/layer"
	"flint.example/flint/internal/schema"
	"flint.example/flint/internal/snapshot"
)

const (
	// format is that of the archives that this version writes and reads.
	format       = 1
	manifestName = "flint-backup.json"
	// blobDir holds the blobs, in an archive as in a data folder.
	blobDir = "blobs"
	// staging is where in the data folder a backup gathers what it cannot stream.
	staging = "backup.partial"
	// lockRetry is how often a wait for the lock between backups and collections looks again.
	lockRetry = 50 * time.Millisecond
	// MasterKeyFile is the file of a master key that was not given in a variable.
	MasterKeyFile = "master.key"
)

// Manifest is the first member of an archive.
type Manifest struct {
	Format  int       `json:"format"`
	Created time.Time `json:"created"`
	// KeyCheck tells the master key from any other, if it was known. KeyInFile says that it was in MasterKeyFile.
	KeyCheck  string `json:"keyCheck,omitempty"`
	KeyInFile bool   `json:"keyInFile,omitempty"`
	// Keys are the contents of the data folder's secret files, by name. There are none unless asked for.
	Keys    map[string]string `json:"keys,omitempty"`
	Folders []Folder          `json:"folders"`
}

// Report says what an archive holds.
type Report struct {
	Blobs, Folders int
	// Unread names the files that the backup had no permission to read.
	Unread []string
}

func collectionLock(dir string) *flock.Flock { return flock.New(filepath.Join(dir, "collect.lock")) }

// Between runs a collection while no backup of the data folder does, since that needs every blob
// that its copy of the database names.
func Between(ctx context.Context, dir string, collect func() error) error {
	lock := collectionLock(dir)
	defer lock.Close()
	if _, err := lock.TryRLockContext(ctx, lockRetry); err != nil {
		return err
	}
	return collect()
}

// Write archives a SQLite installation that other processes may be using. The host folders are read
// after the database, so they can be ahead of its logs, as after a crash, and never behind.
func Write(ctx context.Context, w io.Writer, j *journal.Journal, blobs *blob.Store, m Manifest) (r Report, err error) {
	lock, stage := collectionLock(j.Dir()), filepath.Join(j.Dir(), staging)
	defer lock.Close()
	if _, err := lock.TryLockContext(ctx, lockRetry); err != nil {
		return r, err
	}
	if err := errors.Join(layer.RemoveAll(stage), os.Mkdir(stage, 0o700)); err != nil {
		return r, err
	}
	defer func() { err = errors.Join(err, layer.RemoveAll(stage)) }()
	m.Format, m.Created = format, time.Now().UTC()
	if err := j.CopyTo(ctx, stage); err != nil {
		return r, err
	}
	if err := withStore(ctx, stage, func(_ *journal.Journal, store *snapshot.Store) (err error) {
		m.Folders, r.Unread, err = saveFolders(ctx, store, j.Dir())
		return err
	}); err != nil {
		return r, err
	}
	r.Folders = len(m.Folders)

	compressed, err := zstd.NewWriter(w, zstd.WithEncoderLevel(zstd.SpeedFastest))
	if err != nil {
		return r, err
	}
	defer compressed.Close()
	a := archive{tar.NewWriter(compressed), m.Created}
	if err := a.begin(&m, filepath.Join(stage, journal.File)); err != nil {
		return r, err
	}
	for _, store := range []*blob.Store{blobs, blob.Open(filepath.Join(stage, blobDir))} {
		list, err := All(ctx, store)
		for i := 0; i < len(list) && err == nil; i++ {
			var content []byte
			if content, err = store.Get(ctx, list[i].Name); err == nil {
				err = a.add(blobDir+"/"+list[i].Name, int64(len(content)), bytes.NewReader(content))
			}
		}
		if r.Blobs += len(list); err != nil {
			return r, err
		}
	}
	return r, errors.Join(a.Close(), compressed.Close())
}

// withStore lends out the journal and the snapshots of a folder that no other process uses.
func withStore(ctx context.Context, dir string, use func(*journal.Journal, *snapshot.Store) error) error {
	blobs := blob.Open(filepath.Join(dir, blobDir))
	j, err := journal.Open(ctx, dir, blobs)
	if err != nil {
		return err
	}
	if err := errors.Join(use(j, snapshot.Open(j, blobs)), j.Close()); err != nil {
		return err
	}
	// Closing empties the write-ahead log into the database, unless the disk fails.
	if _, err := os.Stat(filepath.Join(dir, journal.File+"-wal")); !errors.Is(err, fs.ErrNotExist) {
		return errors.New("the copy of the database could not be completed; is the disk full?")
	}
	return nil
}

type archive struct {
	*tar.Writer
	created time.Time
}

func (a archive) add(name string, size int64, content io.Reader) error {
	if err := a.WriteHeader(&tar.Header{Name: name, Mode: 0o600, Size: size, ModTime: a.created}); err != nil {
		return err
	}
	_, err := io.Copy(a, content)
	return err
}

func (a archive) begin(m *Manifest, database string) error {
	manifest, err := json.Marshal(m)
	if err != nil {
		return err
	}
	if len(manifest) > maxManifest || schema.Wider(manifest) {
		return errLargeManifest
	}
	file, err := os.Open(database)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if err := a.add(manifestName, int64(len(manifest)), bytes.NewReader(manifest)); err != nil {
		return err
	}
	return a.add(journal.File, info.Size(), file)
}
