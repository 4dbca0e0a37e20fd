package mcpclient

import (
	"context"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"flint.example/flint/internal/intake"
)

// paced is a transport with one stream for all answers. It reads no further while a call waits to take a large one in.
type paced struct{ mcp.Transport }

type pacedConn struct {
	mcp.Connection
	// calls maps the id of each running call to its context.
	calls sync.Map
}

func (p paced) Connect(ctx context.Context) (mcp.Connection, error) {
	conn, err := p.Transport.Connect(ctx)
	return &pacedConn{Connection: conn}, err
}

func (c *pacedConn) Write(ctx context.Context, message jsonrpc.Message) error {
	if request, ok := message.(*jsonrpc.Request); ok && request.IsCall() && ctx.Value(deliveryKey{}) != nil {
		id := request.ID
		c.calls.Store(id, ctx)
		context.AfterFunc(ctx, func() { c.calls.Delete(id) })
	}
	return c.Connection.Write(ctx, message)
}

func (c *pacedConn) Read(ctx context.Context) (jsonrpc.Message, error) {
	message, err := c.Connection.Read(ctx)
	if answer, ok := message.(*jsonrpc.Response); ok {
		if call, running := c.calls.Load(answer.ID); running {
			_ = intake.Wait(call.(context.Context), len(answer.Result)) // A call that has ended drops its answer.
		}
	}
	return message, err
}
