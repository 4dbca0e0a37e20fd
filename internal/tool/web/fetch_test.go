package web

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"image"
	"image/png"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"flint.example/flint/internal/intake"
	"flint.example/flint/internal/tool/tooltest"
)

// site serves a handler as site.test, over HTTP and over TLS that no authority vouches for.
func site(t *testing.T, handler http.HandlerFunc) *tooltest.Session {
	plain, secure := httptest.NewServer(handler), httptest.NewUnstartedServer(handler)
	secure.Config.ErrorLog = log.New(io.Discard, "", 0)
	secure.StartTLS()
	t.Cleanup(plain.Close)
	t.Cleanup(secure.Close)
	s := tooltest.New(t, "site.test", "*.wild.test")
	s.Servers = map[string]string{"80": plain.Listener.Addr().String(), "443": secure.Listener.Addr().String()}
	return s
}

// fetched returns all that the model is told.
func fetched(s *tooltest.Session, url string, more ...any) string {
	out, err := s.Call(Tools(nil)[0], append(more, "url", url)...)
	if err != nil {
		return "error: " + err.Error() + "\n" + out.Text
	}
	return out.Text + strings.Repeat("<image>", len(out.Images))
}

func TestFetchPresentsEachKindOfAnswer(t *testing.T) {
	var picture bytes.Buffer
	if err := png.Encode(&picture, image.NewGray(image.Rect(0, 0, 2, 2))); err != nil {
		t.Fatal(err)
	}
	padding := "<!--" + strings.Repeat(" ", 2000) + "-->"
	for _, c := range []struct{ kind, body, want string }{
		{"text/html", `<title>T</title><script>no()</script><h1>A</h1><a href="b">B</a><img alt=C src="data:image/png;base64,AAAA">`,
			"Title: T\n\n# A\n\n[B](http://site.test/docs/b)![C](data:,)"},
		{"text/html", `<base href="/v2/"><a href="b">B</a>`, "[B](http://site.test/v2/b)"},
		{"text/html", `<table><tr><th>a<tr><td>1</table>`, "| a |\n|---|\n| 1 |"},
		{"text/html", padding + "café", "café"},
		{"text/html", "<meta charset=shift_jis>\x93\xfa\x96\x7b", "日本"},
		{"text/plain; charset=ISO-8859-1", "caf\xe9", "café"},
		{"text/plain", "\xff\xfeh\x00i\x00", "hi"},
		{"text/plain", "BMW", "BMW"},
		{"application/json", "\ufeff{\"a\": \"<b>\"}", `{"a": "<b>"}`},
		{"application/octet-stream", picture.String(), "[An image.]\n<image>"},
		{"image/png", picture.String()[:40], "error: the image cannot be shown"},
		{"application/zip", "PK\x03\x04\x00\x00", `error: the answer is 6 bytes of "application/zip"`},
		{"text/html", strings.Repeat("<div>", 100_000), "error: the page was not turned into Markdown"},
		{"text/html", "", "[The answer has no text.]"},
	} {
		s := site(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", c.kind)
			_, _ = io.WriteString(w, c.body)
		})
		if got := fetched(s, "http://site.test/docs/a"); !strings.HasPrefix(got, c.want) {
			t.Errorf("%s %.40q\ngot  %q\nwant %q", c.kind, c.body, got, c.want)
		}
	}
}

func TestFetchObeysTheGrantOnEveryRedirect(t *testing.T) {
	s := site(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Host != "site.test" || r.Referer() != "" {
			t.Errorf("%s was reached from %q", r.Host, r.Referer())
		}
		if to := r.URL.Query().Get("to"); to != "" {
			http.Redirect(w, r, to, http.StatusFound)
		} else if r.URL.Path == "/loop" {
			http.Redirect(w, r, "/loop", http.StatusFound)
		} else {
			_, _ = io.WriteString(w, "here")
		}
	})
	secret := "file://" + t.TempDir()
	for to, want := range map[string]string{
		"/b":                        "[Redirected to http://site.test/b]\nhere",
		"http://other.test/":        "--allow-net other.test",
		"https://other.test/":       "--allow-net other.test",
		"http://inner.wild.test/":   "internal address",
		"http://" + s.Servers["80"]: "may not reach 127.0.0.1",
		"https://site.test/":        "certificate",
		"/loop":                     "more than 10 redirects",
		secret:                      "is not an http:// or https:// URL",
	} {
		if got := fetched(s, "http://site.test/?to="+to); !strings.Contains(got, want) || strings.HasPrefix(got, "error") == (to == "/b") {
			t.Errorf("%s: %q", to, got)
		}
	}
	if got := fetched(s, secret); !strings.Contains(got, "is not an http") {
		t.Error(got)
	}
}

func TestFetchPagesLongTextsAndBoundsWhatItInflates(t *testing.T) {
	s := site(t, func(w http.ResponseWriter, r *http.Request) {
		var lines int
		_, _ = fmt.Sscanf(r.URL.Path, "/%d", &lines)
		w.Header().Set("Content-Encoding", "gzip")
		w.Header().Set("Content-Type", "text/html")
		zipped := gzip.NewWriter(w)
		_, _ = io.WriteString(zipped, strings.Repeat("<p>line\n", lines)+"end")
		zipped.Close()
	})
	if got := fetched(s, "http://site.test/10000", "raw", true); !strings.HasSuffix(got, "<p>line\n[Bytes 0 to 49152 of 80003. For more, call again with offset 49152.]\n") {
		t.Errorf("%q", got[max(0, len(got)-100):])
	}
	if got := fetched(s, "http://site.test/10000", "raw", true, "offset", 49152); len(got) != 80003-49152 {
		t.Errorf("%d bytes", len(got))
	}
	if got := fetched(s, "http://site.test/2000000"); !strings.Contains(got, "larger than the limit of 8 MiB") {
		t.Errorf("%.100q", got)
	}
}

func TestALargePageWaitsForAPlace(t *testing.T) {
	s := site(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = w.Write(bytes.Repeat([]byte("x"), map[string]int{"/small": 1 << 19, "/large": 2 << 20}[r.URL.Path]))
	})
	group := intake.NewGroup()
	fetch := func(ctx context.Context, path string) error {
		_, err := Tools(nil)[0].Run(group.Join(ctx), s, []byte(`{"url":"http://site.test`+path+`"}`))
		return err
	}
	for _, path := range []string{"/large", "/large", "/large", "/large", "/small"} {
		if err := fetch(t.Context(), path); err != nil {
			t.Fatal(err)
		}
	}
	brief, stop := context.WithTimeout(t.Context(), time.Second)
	defer stop()
	if err := fetch(brief, "/large"); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a fifth large page did not wait: %v", err)
	}
}
