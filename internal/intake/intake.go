// Package intake owns the order in which parallel calls take in large results. A result's size is
// unknown until it arrives, so all calls start at once, and one waits only when its result proves large.
package intake

import (
	"context"
	"io"
	"sync"
	"time"
)

// tiers bound the calls of a group that hold a result of more than so many bytes.
var tiers = [...]struct{ bytes, calls int }{{1 << 20, 4}, {8 << 20, 1}}

// Group is calls that share places for large results.
type Group struct{ places [len(tiers)]chan struct{} }

// NewGroup returns a group without calls.
func NewGroup() (g Group) {
	for i, tier := range tiers {
		g.places[i] = make(chan struct{}, tier.calls)
	}
	return g
}

type call struct {
	Group
	life context.Context

	mu sync.Mutex
	// held counts the tiers in which it has a place. It is guarded by mu.
	held int
}

type callKey struct{}

// Join returns the context of a call in the group. A place that the call takes is its own until ctx ends.
func (g Group) Join(ctx context.Context) context.Context {
	return context.WithValue(ctx, callKey{}, &call{Group: g, life: ctx})
}

// Wait returns when the call of ctx may hold a result of this size. Outside a group that is at once.
func Wait(ctx context.Context, size int) error {
	c, joined := ctx.Value(callKey{}).(*call)
	if !joined || size <= tiers[0].bytes {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for ; c.held < len(tiers) && size > tiers[c.held].bytes; c.held++ {
		if err := c.take(ctx, c.places[c.held]); err != nil {
			return err
		}
	}
	return nil
}

func (c *call) take(ctx context.Context, places chan struct{}) error {
	if t, ok := ctx.Value(timeoutKey{}).(timeout); ok && t.Stop() {
		defer t.Reset(time.Until(t.end))
	}
	select {
	case places <- struct{}{}:
		context.AfterFunc(c.life, func() { <-places })
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

type timeout struct {
	*time.Timer
	end time.Time
}

type timeoutKey struct{}

// WithTimeout is context.WithTimeoutCause, with a time that stands still during Wait.
func WithTimeout(ctx context.Context, limit time.Duration, cause error) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	t := timeout{time.AfterFunc(limit, func() { cancel(cause) }), time.Now().Add(limit)}
	return context.WithValue(ctx, timeoutKey{}, t), func() {
		t.Stop()
		cancel(nil)
	}
}

// Body returns a result's stream, of which the rest stays with its sender while the call of ctx waits.
func Body(ctx context.Context, stream io.ReadCloser) io.ReadCloser {
	return &body{ReadCloser: stream, ctx: ctx}
}

type body struct {
	io.ReadCloser
	ctx  context.Context
	size int
}

func (b *body) Read(p []byte) (int, error) {
	if err := Wait(b.ctx, b.size); err != nil {
		return 0, err
	}
	n, err := b.ReadCloser.Read(p)
	b.size += n
	return n, err
}
