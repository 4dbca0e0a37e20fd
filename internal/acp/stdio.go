package acp

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"time"

	sdk "github.com/coder/acp-go-sdk"
	"github.com/tidwall/gjson"
)

const (
	// maxLine bounds a message. The library ends a connection that sends 10 MiB in one line.
	maxLine = 10<<20 - 1<<10
	// maxOpen bounds the requests that have no answer yet, as the library starts each at once.
	maxOpen = 256
	// leaveTime is how long the work of an editor that has gone may take to stop.
	leaveTime = 10 * time.Second

	parseError, invalidRequest = -32700, -32600
)

// Serve speaks the protocol with an editor until that closes its input, stops reading or the context
// ends. It then cancels the editor's prompts and ends its MCP servers.
// A read of in may still be under way when it returns.
func (s *Service) Serve(ctx context.Context, in io.Reader, out io.Writer) {
	leaving, leave := context.WithCancel(ctx)
	defer leave()
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	checked, forward := io.Pipe()
	defer forward.Close()

	a := &agent{service: s, ctx: ctx, leaving: leaving, threads: map[sdk.SessionId]*thread{}}
	w := &wire{out: out, broken: leave, answered: make(chan struct{}, 1)}
	a.conn = sdk.NewAgentSideConnection(a, w, checked)
	// The library logs whole messages, and they can hold credentials.
	a.conn.SetLogger(slog.New(slog.DiscardHandler))
	go func() {
		defer leave()
		w.read(in, forward)
	}()
	select {
	case <-leaving.Done():
	case <-a.conn.Done():
	}
	leave()

	last, giveUp := context.WithTimeout(ctx, leaveTime)
	defer giveUp()
	w.drain(last)
	a.lent.Range(func(id, _ any) bool {
		_ = s.reclaim(last, id.(string)) // Nobody is left to tell, and a server that has stopped has forgotten them.
		return true
	})
}

// wire stands between the editor and the library. It answers the lines that the library would drop
// or hang up on, and counts the requests that have no answer yet.
type wire struct {
	// writing guards out.
	writing sync.Mutex
	out     io.Writer
	broken  func()

	mu       sync.Mutex
	open     int // guarded by mu
	answered chan struct{}
}

func (w *wire) count(n int) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.open += n
	return w.open
}

// Write sends one message.
func (w *wire) Write(message []byte) (int, error) {
	w.writing.Lock()
	n, err := w.out.Write(message)
	w.writing.Unlock()
	if err != nil {
		w.broken()
	}
	if !gjson.GetBytes(message, "method").Exists() {
		w.count(-1)
		select {
		case w.answered <- struct{}{}:
		default:
		}
	}
	return n, err
}

// drain waits until every request is answered.
func (w *wire) drain(ctx context.Context) {
	for w.count(0) > 0 && ctx.Err() == nil {
		select {
		case <-w.answered:
		case <-ctx.Done():
		}
	}
}

// read passes on well-formed lines until the input ends.
func (w *wire) read(in io.Reader, forward io.Writer) {
	lines := bufio.NewReaderSize(in, 64<<10)
	for {
		var line []byte
		err := bufio.ErrBufferFull
		for errors.Is(err, bufio.ErrBufferFull) {
			var piece []byte
			if piece, err = lines.ReadSlice('\n'); len(line) <= maxLine {
				line = append(line, piece...)
			}
		}
		if line = w.check(line); line != nil {
			if _, err := forward.Write(append(line, '\n')); err != nil {
				return
			}
		}
		if err != nil {
			return
		}
	}
}

// check returns a line to pass on, or answers it.
func (w *wire) check(line []byte) []byte {
	if len(line) > maxLine {
		w.refuse(line, invalidRequest, "a message has less than 10 MiB: attach fewer or smaller files")
		return nil
	}
	if line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\ufeff"))); len(line) == 0 {
		return nil
	}
	var head struct {
		JSONRPC, Method string
		ID              *json.RawMessage
		Error           *sdk.RequestError
	}
	if err := json.Unmarshal(line, &head); err != nil {
		if _, syntax := errors.AsType[*json.SyntaxError](err); syntax {
			w.refuse(nil, parseError, "the line is not JSON")
		} else {
			w.refuse(line, invalidRequest, "the line is not one JSON-RPC message")
		}
		return nil
	}
	if head.ID != nil && head.Method != "" {
		if w.count(0) >= maxOpen {
			w.refuse(line, invalidRequest, fmt.Sprintf("%d requests have no answer yet: wait for one", maxOpen))
			return nil
		}
		w.count(1)
	}
	return line
}

func (w *wire) refuse(line []byte, code int, why string) {
	id := "null"
	if given := gjson.GetBytes(line, "id"); (given.Type == gjson.Number || given.Type == gjson.String) && gjson.Valid(given.Raw) {
		id = given.Raw
	}
	w.count(1)
	// A failed write ends the connection.
	_, _ = w.Write(fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"error":{"code":%d,"message":%q}}`+"\n", id, code, why))
}
