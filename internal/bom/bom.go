// Package bom owns the reading of text that may start with a byte order mark, as Windows editors and
// PowerShell save it. The mark is dropped and UTF-16 becomes UTF-8. Text without a mark stays as it is.
package bom

import (
	"fmt"
	"io"
	"io/fs"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode returns the text without its mark.
func Decode(text []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	return text, err
}

// Reader is Decode for a stream.
func Reader(r io.Reader) io.Reader { return transform.NewReader(r, unicode.BOMOverride(transform.Nop)) }

// ReadFile returns the text of a file that a user has named, unless it has more than so many bytes.
func ReadFile(name string, limit int) ([]byte, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	return readAll(file, name, limit)
}

// ReadFS is ReadFile for a file of fsys.
func ReadFS(fsys fs.FS, name string, limit int) ([]byte, error) {
	file, err := fsys.Open(name)
	if err != nil {
		return nil, err
	}
	return readAll(file, name, limit)
}

func readAll(file fs.File, name string, limit int) ([]byte, error) {
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(Reader(file), int64(limit)+1))
	if len(text) > limit {
		return nil, fmt.Errorf("%s is larger than %d KiB", name, limit>>10)
	}
	return text, err
}
