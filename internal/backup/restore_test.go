package backup_test

import (
	"archive/tar"
	"bytes"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"flint.example/flint/internal/backup"
	. "flint.example/flint/internal/vfs/vfstest"
)

func TestAnOversizedBackupIsRefused(t *testing.T) {
	member := func(name string, size int, content string) string {
		var out strings.Builder
		Must(t, tar.NewWriter(&out).WriteHeader(&tar.Header{Name: name, Size: int64(size)}))
		return out.String() + content + strings.Repeat("\x00", -len(content)&511)
	}
	manifest := func(text string) string { return member("flint-backup.json", len(text), text) }
	start := manifest(`{"format":1}`) + member("flint.db", 0, "")
	for want, plain := range map[string]string{
		"at most 64 MiB":    member("flint-backup.json", 65<<20, ""),
		"JSON values":       manifest(`{"format":1,"folders":[` + strings.Repeat("{},", 500_000) + `{}]}`),
		"is not a blob":     start + member("blobs/packs/"+strings.Repeat("n", 1000), 0, ""),
		"much more follows": start + strings.Repeat("\x00", 2<<20),
	} {
		var archive bytes.Buffer
		w, err := zstd.NewWriter(&archive)
		Must(t, err)
		_, err = io.WriteString(w, plain)
		Must(t, err, w.Close())
		dir := t.TempDir()
		_, err = backup.Restore(t.Context(), &archive, dir, func(*backup.Manifest) error { return nil })
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %.200v", want, err)
		}
		if _, err := os.Stat(filepath.Join(dir, "restore.partial")); err == nil {
			t.Errorf("%s: what was unpacked is left", want)
		}
	}
}
