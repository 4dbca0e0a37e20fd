package wire_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"flint.example/flint/internal/intake"
)

func TestOnlyALargeReplyWaitsForAPlace(t *testing.T) {
	deltas := func(count, size int) *peer {
		delta := sse(`{"choices":[{"delta":{"content":"` + strings.Repeat("x", size) + `"}}]}`)
		return chatDialect.serve(t, events(strings.Repeat(delta, count)+chatDialect.end))
	}
	group, whole, pieces, small := intake.NewGroup(), deltas(1, 2<<20), deltas(2<<10, 1<<10), deltas(50_000, 1)
	for _, p := range []*peer{whole, whole, pieces, pieces, small} {
		if o := collect(group.Join(t.Context()), p.client, hello()); o.err != nil {
			t.Fatal(o.err)
		}
	}
	for _, p := range []*peer{whole, pieces} {
		brief, stop := context.WithTimeout(t.Context(), time.Second)
		if o := collect(group.Join(brief), p.client, hello()); !errors.Is(o.err, context.DeadlineExceeded) {
			t.Errorf("a fifth large reply did not wait: %v", o.err)
		}
		stop()
	}
}
