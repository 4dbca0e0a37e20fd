package snapshot_test

import (
	"io"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"

	. "flint.example/flint/internal/vfs/vfstest"
)

func TestFilesAreReadInParts(t *testing.T) {
	f := open(t)
	small := map[string]string{"empty": "", "short": "text", "chunk": noise(1, 32<<10), "list": noise(2, 300<<10)}
	pairs := []string{"huge", strings.Repeat("x", 64<<20)}
	for name, content := range small {
		pairs = append(pairs, name, content)
	}
	files := f.FS(t.Context(), f.save(treeOf(t, pairs...)))
	for name, content := range small {
		file, err := files.Open(name)
		Must(t, err)
		Must(t, iotest.TestReader(file, []byte(content)))
	}

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	file, err := files.Open("huge")
	Must(t, err)
	_, err = io.ReadFull(file, make([]byte, 128<<10))
	Must(t, err)
	if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > 32<<20 {
		t.Errorf("the start of a file took %d bytes", after.TotalAlloc-before.TotalAlloc)
	}
}
