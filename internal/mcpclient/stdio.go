package mcpclient

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"flint.example/flint/internal/problem"
	"flint.example/flint/internal/sandbox"
	"flint.example/flint/internal/sandbox/local"
	"flint.example/flint/internal/schema"
)

// overStdio runs the server through the local driver. That gives it none of Flint's variables, and
// ends every process below it at hangUp, or when Flint is killed.
func (c *connection) overStdio(version string) (hangUp func(), err error) {
	s := &c.link.Server
	if err := os.MkdirAll(c.link.hub.Dir, 0o700); err != nil {
		return func() {}, err
	}
	host, err := local.Driver{}.Open(c.life, sandbox.Spec{Profile: sandbox.OverFolder, Work: cmp.Or(s.Dir, c.link.hub.Dir)})
	if err != nil {
		return func() {}, err
	}
	stdin, requests := io.Pipe()
	answers, stdout := io.Pipe()
	var words lastWords
	command := sandbox.Command{Script: "exec --", Stdin: stdin, Stdout: &messageLines{messages: stdout, rest: &words}, Stderr: &words}
	for _, word := range append([]string{s.Command}, s.Args...) {
		command.Script += " '" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	for name, value := range s.Env {
		command.Env = append(command.Env, name+"="+value)
	}
	running, kill := context.WithCancel(context.Background())
	leaving, leave := context.WithCancel(c.life)
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		exit, err := host.Exec(running, command)
		if leaving.Err() == nil {
			c.end(cmp.Or(err, fmt.Errorf("it exited with status %d%s", exit.Code, words.tail(c.link.mask))))
		}
		stdin.Close()
		stdout.Close()
	}()
	// A write to a server that does not read would otherwise outlast its context.
	context.AfterFunc(leaving, func() { requests.Close() })
	return func() {
		leave()
		answers.Close()
		select {
		case <-exited:
		case <-time.After(goodbyeWait):
		}
		kill()
		_ = host.Close() // Its processes are ended whatever it reports.
		<-exited
	}, c.greet(pipes{paced{&mcp.IOTransport{Reader: schema.Narrow(answers), Writer: requests, MaxLineLength: maxMessage}}}, version)
}

// pipes notes the delivery of each request. The SDK's errors do not tell: it takes two codes that
// servers also use for their own failures to mean that a request was never sent.
type pipes struct{ mcp.Transport }

// maxUnanswered bounds a server's own requests. The SDK queues any number for one that does not read.
const maxUnanswered = 1024

func errUnanswered() error {
	return problem.New(problem.TooLarge, "it sent more than %d requests without reading their answers", maxUnanswered)
}

type pipesConn struct {
	mcp.Connection
	unanswered atomic.Int64
}

func (p pipes) Connect(ctx context.Context) (mcp.Connection, error) {
	conn, err := p.Transport.Connect(ctx)
	return &pipesConn{Connection: conn}, err
}

func (c *pipesConn) Read(ctx context.Context) (jsonrpc.Message, error) {
	message, err := c.Connection.Read(ctx)
	if request, ok := message.(*jsonrpc.Request); ok && request.IsCall() && c.unanswered.Add(1) > maxUnanswered {
		return nil, errUnanswered()
	}
	return message, err
}

func (c *pipesConn) Write(ctx context.Context, message jsonrpc.Message) error {
	if _, answers := message.(*jsonrpc.Response); answers {
		defer c.unanswered.Add(-1)
	}
	noteDelivery(ctx)
	return c.Connection.Write(ctx, message)
}

// messageLines passes on the lines that start as a message does. Many servers also print banners and logs.
type messageLines struct {
	messages, rest io.Writer
	// to gets the rest of the line, and is nil at its start.
	to io.Writer
}

func (m *messageLines) Write(p []byte) (int, error) {
	for line := range bytes.Lines(p) {
		if m.to == nil {
			if line = bytes.TrimLeft(line, "\ufeff \t\r"); len(line) == 0 {
				continue
			} else if m.to = m.rest; line[0] == '{' {
				m.to = m.messages
			}
		}
		_, _ = m.to.Write(line) // What a server says after the session has ended is dropped.
		if line[len(line)-1] == '\n' {
			m.to = nil
		}
	}
	return len(p), nil
}

// lastWords keeps the end of what a server logs. It keeps far more than it shows, so that no
// credential is cut in two before it is masked.
type lastWords struct {
	mu   sync.Mutex
	text []byte // guarded by mu
}

const keptWords, shownWords = 32 << 10, 1000

func (w *lastWords) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.text = append(w.text, p...); len(w.text) > 2*keptWords {
		w.text = bytes.Clone(w.text[len(w.text)-keptWords:])
	}
	return len(p), nil
}

func (w *lastWords) tail(mask func(string) string) string {
	w.mu.Lock()
	defer w.mu.Unlock()
	if text := strings.TrimSpace(mask(string(w.text))); text != "" {
		return ": " + text[max(0, len(text)-shownWords):]
	}
	return ""
}
