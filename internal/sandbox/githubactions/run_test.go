package githubactions

import (
	"archive/zip"
	"bytes"
	"io/fs"
	"strings"
	"testing"

	. "flint.example/flint/internal/vfs/vfstest"
)

func TestAnArtifactsListOfMembersIsBounded(t *testing.T) {
	open := func(members, size int) (*zip.Reader, error) {
		var archive bytes.Buffer
		w := zip.NewWriter(&archive)
		for range members {
			member, err := w.CreateHeader(&zip.FileHeader{Name: "stdout"})
			Must(t, err)
			_, err = member.Write(make([]byte, size))
			Must(t, err)
		}
		Must(t, w.Close())
		return openZip(bytes.NewReader(archive.Bytes()), int64(archive.Len()))
	}
	if _, err := open(30_000, 0); err == nil || !strings.Contains(err.Error(), "list of members") {
		t.Errorf("got %v", err)
	}
	large, err := open(1, 2*maxIndexBytes)
	Must(t, err)
	_, err = fs.ReadFile(large, "stdout")
	Must(t, err)
}
