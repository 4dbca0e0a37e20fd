package wire

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/openai/openai-go/v3/packages/ssestream"
	"github.com/tidwall/gjson"

	"flint.example/flint/internal/intake"
	"flint.example/flint/internal/model"
	"flint.example/flint/internal/schema"
)

const (
	// defaultIdle is long because some models think without sending anything.
	defaultIdle = 5 * time.Minute
	// drainWait is how long a finished stream has to close, so that its connection is used again.
	drainWait    = 100 * time.Millisecond
	maxStream    = 256 << 20
	maxErrorBody = 64 << 10
	// maxEvent bounds one event, of however many lines.
	maxEvent = 32 << 20
	// A draft is measured each time that measureEvery more bytes of the stream have been read.
	measureEvery = 64 << 10
)

// errAbandoned ends an attempt whose caller has stopped listening.
var errAbandoned = &model.Error{Message: "the caller left the stream"}

// Client calls one model in one dialect, without retries.
type Client struct {
	target  Target
	dialect Dialect
	layout  Layout
	header  http.Header
	http    http.Client
	system  atomic.Pointer[systemMessage]

	mu    sync.Mutex
	tools map[toolKey][]byte // guarded by mu
}

// New returns a client. It reads nothing from the environment but the proxy settings.
func New(target Target, dialect Dialect, layout Layout) *Client {
	header := http.Header{"Content-Type": {"application/json"}, "Accept": {"text/event-stream"}, "User-Agent": {"flint"}}
	for _, headers := range []map[string]string{layout.Headers, target.Headers} {
		for name, value := range headers {
			if value != "" {
				header.Set(name, value)
			}
		}
	}
	return &Client{
		target: target, dialect: dialect, layout: layout, header: header,
		http:  http.Client{Transport: Transport(), CheckRedirect: stayAtOrigin},
		tools: map[toolKey][]byte{},
	}
}

// Stream implements model.Client. A request that is rejected for its old reasoning, an image, a tool's
// schema or an optional field is sent again without it.
func (c *Client) Stream(ctx context.Context, req *model.Request) iter.Seq2[model.Chunk, error] {
	return func(yield func(model.Chunk, error) bool) {
		omit, loosened := omissions{}, map[int]bool{}
		for {
			h := c.history(req.Messages, omit)
			turns := h.turns()
			options := func() []byte { return c.dialect.Options(req, unreasoned(turns)).JSON() }
			sent, draft := options(), &Draft{}
			failure := c.attempt(ctx, c.body(req, sent, turns), draft, yield)
			if failure == nil {
				h.keep()
				yield(model.Chunk{Reply: draft.reply(c.target.ID, req.Tools)}, nil)
				return
			}
			if failure == errAbandoned {
				return
			}
			failure.Usage = draft.Usage
			// This goes first, since such a rejection may quote a schema that holds any word.
			if remediable(failure, draft) && c.loosen(failure.Message, req.Tools, loosened) {
				continue
			}
			if failure.Kind == model.ErrRejected {
				c.dialect.Adapt(strings.ToLower(failure.Message))
			}
			switch {
			case ctx.Err() != nil:
				yield(model.Chunk{}, model.Interrupted(ctx, draft.Usage))
			case remediable(failure, draft) && (!bytes.Equal(options(), sent) || omit.blame(failure, req.Messages)):
				continue
			default:
				yield(model.Chunk{}, c.present(failure))
			}
			return
		}
	}
}

func (c *Client) attempt(ctx context.Context, b body, draft *Draft, yield func(model.Chunk, error) bool) *model.Error {
	ctx, dog := Watch(ctx, c.target.idle())
	defer dog.Stop()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.target.BaseURL+c.layout.Path, nil)
	if err != nil {
		return &model.Error{Kind: model.ErrRejected, Message: "the base URL is not valid"}
	}
	req.Header, req.ContentLength, req.GetBody = c.header, b.size(), b.open
	req.Body, _ = b.open()
	res, err := c.http.Do(req)
	if err != nil {
		failure := Transient(fmt.Sprintf("no answer from %s: %v", req.URL.Host, dog.Explain(err)))
		if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
			failure.Kind = model.ErrRejected
		}
		return failure
	}
	defer res.Body.Close()
	stream := dog.Reader(res.Body)
	if failure := refusal(res, stream); failure != nil {
		return failure
	}
	if failure := c.read(stream, dog, draft, yield); failure != nil {
		return failure
	}
	dog.timer.Reset(drainWait)
	// The reply is whole, so a failure here costs only the connection.
	_, _ = io.CopyN(io.Discard, res.Body, maxErrorBody)
	return nil
}

// refusal returns the failure that a response stands for, or nil if it is an event stream.
func refusal(res *http.Response, body io.Reader) *model.Error {
	ok := res.StatusCode == http.StatusOK
	if ok && !Mentions(res.Header.Get("Content-Type"), "application/json", "text/html") {
		return nil
	}
	// The status says enough if the body breaks off.
	text, _ := io.ReadAll(io.LimitReader(body, maxErrorBody))
	if to, err := res.Location(); err == nil && res.StatusCode < http.StatusBadRequest {
		return &model.Error{Kind: model.ErrRejected, Status: res.StatusCode,
			Message: fmt.Sprintf("the server redirects to %s://%s; set the base URL to the final address", to.Scheme, to.Host)}
	}
	switch {
	case ok && gjson.GetBytes(text, "error").Type == gjson.Null:
		return &model.Error{Kind: model.ErrRejected, Message: "the answer is not an event stream; check the base URL"}
	case ok:
		return Failure(0, string(text))
	}
	failure := Failure(res.StatusCode, string(text))
	failure.RetryAfter = max(failure.RetryAfter, retryAfter(res.Header))
	return failure
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func (c *Client) read(stream io.Reader, dog *Watchdog, draft *Draft, yield func(model.Chunk, error) bool) *model.Error {
	bounded := &io.LimitedReader{R: stream, N: maxStream}
	event := &io.LimitedReader{R: bounded, N: maxEvent}
	kept := 0
	// A stream takes many times the bytes of its reply, so only what is held of it counts as large.
	paced := readerFunc(func(p []byte) (int, error) {
		if err := intake.Wait(dog.ctx, kept+int(maxEvent-event.N)); err != nil {
			return 0, err
		}
		return event.Read(p)
	})
	// Some servers leave out the blank line that ends the last event.
	padded := io.MultiReader(paced, strings.NewReader("\n\n"))
	events := ssestream.NewDecoder(&http.Response{Body: io.NopCloser(padded)})
	decode := c.dialect.Decoder(draft)
	for measured := bounded.N; !draft.Done && events.Next() && event.N > 0; event.N = maxEvent {
		failure := fold(events.Event(), draft, decode)
		if measured-bounded.N >= measureEvery {
			measured, kept, failure = bounded.N, draft.size(), cmp.Or(failure, draft.excess())
		}
		for _, delta := range draft.deltas {
			if !yield(delta, nil) {
				return errAbandoned
			}
		}
		draft.deltas = draft.deltas[:0]
		if failure != nil && bounded.N > 0 {
			return failure
		}
	}
	switch err := events.Err(); {
	case bounded.N == 0, event.N == 0, errors.Is(err, bufio.ErrTooLong):
		return &model.Error{Kind: model.ErrRejected, Message: "the reply is past the limit of 32 MiB an event or 256 MiB in all"}
	case err != nil:
		return Transient(fmt.Sprintf("the reply broke off: %v", dog.Explain(err)))
	case draft.Stop == "":
		return Transient("the stream ended before the reply was complete")
	}
	return draft.excess()
}

func fold(raw ssestream.Event, draft *Draft, decode func(gjson.Result) *model.Error) *model.Error {
	data := strings.TrimSpace(string(raw.Data))
	switch {
	case data == "":
		return nil
	case data == "[DONE]":
		draft.Done = true
		if draft.Stop == "" && draft.EndsAtDone && len(draft.blocks) > 0 {
			draft.Stop = model.StopEnd
		}
		return nil
	case raw.Type == "error" && len(data) > maxErrorBody:
		return Failure(0, data[:maxErrorBody])
	// Unlike gjson, encoding/json bounds nesting.
	case !json.Valid(raw.Data) && raw.Type != "error":
		return Transient("the stream holds an event that is not JSON")
	case schema.Wider(raw.Data):
		return &model.Error{Kind: model.ErrRejected, Message: fmt.Sprintf("an event of the reply has more than %d JSON values", schema.MaxValues)}
	}
	event := gjson.Parse(data)
	// The dialect goes first, because an error event may carry usage.
	failure := decode(event)
	if raw.Type == "error" || event.Get("error").Type > gjson.False {
		return Failure(0, data)
	}
	return failure
}
