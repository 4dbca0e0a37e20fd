package e2bapi

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"flint.example/flint/internal/problem"
)

func TestAFormOfTooManyFilesIsRefusedBeforeAnyIsWritten(t *testing.T) {
	send := func(files int) (written int, err error) {
		const part = "--b\r\nContent-Disposition: form-data; name=file; filename=f\r\n\r\nx\r\n"
		r := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/files", strings.NewReader(strings.Repeat(part, files)+"--b--\r\n"))
		r.Header.Set("Content-Type", "multipart/form-data; boundary=b")
		err = eachFile(r, func(_ string, content io.Reader) error {
			n, err := io.Copy(io.Discard, content)
			written += int(n)
			return err
		})
		return written, err
	}
	if written, err := send(maxEntries); written != maxEntries || err != nil {
		t.Errorf("%d files were written: %v", written, err)
	}
	if written, err := send(maxEntries + 1); written != 0 || problem.CodeOf(err) != problem.TooLarge {
		t.Errorf("%d files were written: %v", written, err)
	}
}
