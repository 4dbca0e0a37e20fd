package snapshot_test

import (
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"flint.example/flint/internal/problem"
	"flint.example/flint/internal/snapshot"
	. "flint.example/flint/internal/vfs/vfstest"
)

func TestALayersSaveCostsWhatChanged(t *testing.T) {
	f, options := open(t), snapshot.FolderOptions{Cache: filepath.Join(t.TempDir(), "cache")}
	// save returns how many files it has read. Each file holds its edit, and one with -1 vanishes.
	save := func(l *snapshot.Layer, edits map[int]int) (read int) {
		f.commit(l.Save(t.Context(), func(add snapshot.AddMember) error {
			for i := range 5000 {
				m := snapshot.Member{Path: fmt.Sprintf("%02d", i/100), Mode: fs.ModeDir | 0o755, UID: 1000}
				if i%100 == 0 {
					Must(t, add(m, nil))
				}
				text := fmt.Sprint(i, " ", edits[i])
				m.Path, m.Mode, m.Size = fmt.Sprintf("%s/%04d", m.Path, i), 0o644, int64(len(text))
				m.Inode, m.Changed = uint64(i), time.Unix(1e9, int64(edits[i]))
				Must(t, add(m, func() (io.ReadCloser, error) {
					if read++; edits[i] < 0 {
						return nil, fs.ErrNotExist
					}
					return io.NopCloser(strings.NewReader(text)), nil
				}))
			}
			return nil
		}))
		return read
	}
	layer := f.Layer(options)
	Equal(t, "5000 0", fmt.Sprint(save(layer, nil), save(layer, nil)))
	whole := f.storedBytes()
	Equal(t, "2", fmt.Sprint(save(f.Layer(options), map[int]int{7: 1, 4000: -1})))
	if added := f.storedBytes() - whole; added > whole/10 {
		t.Errorf("two changes added %d bytes to %d", added, whole)
	}
}

func TestThePathsOfOwnedFilesAreBounded(t *testing.T) {
	_, err := open(t).Layer(snapshot.FolderOptions{}).Save(t.Context(), func(add snapshot.AddMember) (err error) {
		long := strings.Repeat("n", 1<<20)
		for i := 0; i < 257 && err == nil; i++ {
			err = add(snapshot.Member{Path: long[:len(long)-256+i], UID: 1000}, nil)
		}
		return err
	})
	wantProblem(t, err, problem.TooLarge, "owned files take more than 256 MiB")
}
