package mcpclient_test

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"flint.example/flint/internal/intake"
	"flint.example/flint/internal/mcpclient"
)

func TestALargeAnswerWaitsForAPlace(t *testing.T) {
	t.Parallel()
	legacy := served(t, mcp.NewSSEHandler(func(*http.Request) *mcp.Server { return fixture() }, nil))
	legacy.Type = mcpclient.SSE
	w := open(t, servers{"stdio": stdio(t), "http": overHTTP(t, fixture()), "sse": legacy})
	for _, server := range []string{"stdio", "http", "sse"} {
		group := intake.NewGroup()
		call := func(ctx context.Context, tool string) error {
			_, err := w.MCP.Call(group.Join(ctx), server, mcpclient.Invocation{Tool: tool})
			return err
		}
		first, leave := context.WithCancel(w.ctx)
		check(t, call(first, "big"))
		for range 3 {
			check(t, intake.Wait(group.Join(w.ctx), 2<<20))
		}
		check(t, call(w.ctx, "echo"))
		brief, stop := context.WithTimeout(w.ctx, 2*time.Second)
		if err := call(brief, "big"); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("%s: a fifth large answer did not wait: %v", server, err)
		}
		stop()
		check(t, call(w.ctx, "echo"))
		leave()
		check(t, call(w.ctx, "big"))
	}
}
