package oci_test

import (
	"archive/tar"
	"bytes"
	"io"
	"strings"
	"testing"

	"flint.example/flint/internal/oci"
)

func header(t *testing.T, name string, size int64) []byte {
	t.Helper()
	var out bytes.Buffer
	if err := tar.NewWriter(&out).WriteHeader(&tar.Header{Name: name, Size: size}); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func TestABadArchiveIsRefusedBeforeItsEnd(t *testing.T) {
	for want, start := range map[string][]byte{
		"no whole tar file":  bytes.Repeat([]byte("text"), 128),
		"larger than 32 GiB": header(t, "layer", 40<<30),
		"16 MiB of names":    bytes.Repeat(header(t, strings.Repeat("n", 1_000_000), 0), 17),
	} {
		rest := bytes.NewReader(make([]byte, 8<<20))
		err := oci.CopyArchive(io.Discard, io.MultiReader(bytes.NewReader(start), rest))
		if err == nil || !strings.Contains(err.Error(), want) || rest.Len() == 0 {
			t.Errorf("want %q, got %v with %d bytes unread", want, err, rest.Len())
		}
	}
}
