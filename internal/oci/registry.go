package oci

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"sync/atomic"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"flint.example/flint/internal/problem"
)

// Login is an account at a registry. The zero value is anonymous.
type Login struct {
	Username string `json:"username"`
	Password string `json:"password" doc:"Or a token. It is used for this pull and not stored."`
}

// Reference names an image in a registry.
type Reference struct{ ref name.Reference }

// ParseReference reads a name in Docker's form, such as python:3.13 or example.com/team/app@sha256:….
func ParseReference(text string) (Reference, error) {
	ref, err := name.ParseReference(text)
	if err != nil {
		// The text is not repeated, as a likely mistake is a password in it.
		return Reference{}, problem.New(problem.Invalid, "the image's name is not of the form [HOST/]NAME[:TAG] or [HOST/]NAME@DIGEST")
	}
	return Reference{ref}, nil
}

// Registry returns the registry's host, with its port if it has one.
func (r Reference) Registry() string { return r.ref.Context().RegistryStr() }

// bounded reads each answer as a document, until the layers' turn has come. The library would take
// a manifest of 100 MiB, and drain its first answer for ever.
type bounded struct {
	http.RoundTripper
	layers atomic.Bool
}

func (b *bounded) RoundTrip(r *http.Request) (*http.Response, error) {
	answer, err := b.RoundTripper.RoundTrip(r)
	if err != nil || b.layers.Load() {
		return answer, err
	}
	defer answer.Body.Close()
	text, err := readDocument(answer.Body)
	if err != nil {
		return nil, err
	}
	answer.Body = io.NopCloser(bytes.NewReader(text))
	return answer, nil
}

// Pull fetches an image's manifest and configuration. Every request goes through via, and those for
// the layers last as long as ctx.
func Pull(ctx context.Context, r Reference, login Login, via http.RoundTripper) (*Image, error) {
	auth := authn.Anonymous
	if login != (Login{}) {
		auth = &authn.Basic{Username: login.Username, Password: login.Password}
	}
	answers := &bounded{RoundTripper: via}
	defer answers.layers.Store(true)
	found, err := remote.Image(r.ref, remote.WithContext(ctx), remote.WithAuth(auth), remote.WithTransport(answers),
		remote.WithPlatform(platform()), remote.WithUserAgent("flint"))
	if err != nil {
		return nil, r.explain(err)
	}
	manifest, err := found.Manifest()
	if err != nil {
		return nil, r.explain(err)
	}
	if size := manifest.Config.Size; size < 0 || size > maxDocument {
		return nil, problem.New(problem.TooLarge, "the configuration of %s is larger than %d MiB", r.ref, maxDocument>>20)
	}
	config, err := found.RawConfigFile()
	if err != nil {
		return nil, r.explain(err)
	}
	blobs := make([]blob, len(manifest.Layers))
	for i, described := range manifest.Layers {
		blobs[i] = blob{described.Size, func() (stored io.ReadCloser, err error) {
			layer, err := found.LayerByDigest(described.Digest)
			if err == nil {
				stored, err = layer.Compressed()
			}
			return stored, r.explain(err)
		}}
	}
	return newImage(config, blobs)
}

func (r Reference) explain(err error) error {
	if err == nil {
		return nil
	}
	if answer, ok := errors.AsType[*transport.Error](err); ok {
		switch answer.StatusCode {
		case http.StatusUnauthorized, http.StatusForbidden:
			return problem.New(problem.Invalid, "%s refuses to hand out %s: check the name, and the login if the image is private", r.Registry(), r.ref)
		case http.StatusNotFound:
			return problem.New(problem.NotFound, "the registry has no image %s", r.ref)
		}
	}
	return problem.New(problem.Unavailable, "cannot pull %s: %.500s", r.ref, err.Error())
}
