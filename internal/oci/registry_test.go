package oci

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// standIn answers by the last element of a path, and with an empty object for any other.
type standIn map[string]string

func (s standIn) RoundTrip(r *http.Request) (*http.Response, error) {
	text, ok := s[path.Base(r.URL.Path)]
	if !ok {
		text = "{}"
	}
	return &http.Response{StatusCode: http.StatusOK, ContentLength: -1, Body: io.NopCloser(strings.NewReader(text)), Request: r}, nil
}

func TestARegistryThatSendsTooMuchIsRefused(t *testing.T) {
	ref, err := ParseReference("registry.invalid/app:tag")
	if err != nil {
		t.Fatal(err)
	}
	config := fmt.Sprintf(`{"rootfs":{"diff_ids":["sha256:%064d"]}}`, 0)
	digest := fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(config)))
	withLayer := func(size int64) standIn {
		return standIn{digest: config, "tag": fmt.Sprintf(`{"config":{"digest":%q,"size":%d},"layers":[{"size":%d}]}`, digest, len(config), size)}
	}
	for want, registry := range map[string]standIn{
		"more than 8 MiB":       {"v2": strings.Repeat(" ", 9<<20)},
		"100000 JSON values":    {"tag": `{"layers":[` + strings.Repeat("{},", 50_000) + `{}]}`},
		"larger than 32 GiB":    withLayer(33 << 30),
		"do not say their size": withLayer(-1),
	} {
		if _, err := Pull(t.Context(), ref, Login{}, registry); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func TestALayerEndsWithItsImagesRoom(t *testing.T) {
	_, err := io.ReadAll(&checked{strings.NewReader("headers"), sha256.New(), v1.Hash{}, new(int64(3))})
	if err == nil || !strings.Contains(err.Error(), "decompress to more than 36 GiB") {
		t.Errorf("got %v", err)
	}
}
