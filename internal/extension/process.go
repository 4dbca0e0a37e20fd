package extension

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"flint.example/flint/internal/mcpclient"
	"flint.example/flint/internal/problem"
	"flint.example/flint/internal/sandbox"
	"flint.example/flint/internal/schema"
)

const (
	// protocolVersion is the last in which a server may send requests.
	protocolVersion = "2025-11-25"
	// messageSlack is added to the room for a result, in the bound on one message. Escaped, and as both
	// text and data, a result takes up to messageGrowth times its size.
	messageSlack, messageGrowth = 4 << 20, 16
	// maxOffered bounds the tools that an extension lists, and the others each one's texts.
	maxOffered, maxDescription, maxSchema = 1000, 4000, 32 << 10
	// maxError bounds an extension's words in an error.
	maxError = 2000
	// watchInterval is how often a process looks for changes that other processes of Flint have made.
	watchInterval = 2 * time.Second
	idleTimeout   = 30 * time.Minute
	// lastWordsWait is how long a process whose connection has broken has to exit, and so to say why.
	lastWordsWait = time.Second
)

// errRetired ends a process that has done nothing wrong.
var errRetired = errors.New("it was stopped, disabled or changed")

// process is one run of an extension, for one workspace.
type process struct {
	host      *Host
	record    *record
	workspace string
	// life ends with the run, and its cause says why. Gone is closed once nothing of it is left.
	life context.Context
	end  context.CancelCauseFunc
	gone chan struct{}
	// ready is closed once session is set.
	ready   chan struct{}
	session *mcp.ClientSession
	// turns holds a token for each running call, and serving for each host call.
	turns, serving chan struct{}
	// work holds the goroutines that must end before the run is gone.
	work sync.WaitGroup

	mu sync.Mutex // guards the rest
	// calls are the running ones, by their tickets. Between stands for the time outside them.
	calls   map[string]*call
	between *call
	used    time.Time
	ended   time.Time
	// traffic ends, and with it every connection, whenever the last running call does.
	traffic    context.Context
	endTraffic context.CancelFunc
}

// launch returns at once. Program is the path of the record's, or empty for the one that is installed.
func (h *Host) launch(r *record, workspace, program string) *process {
	p := &process{
		host: h, record: r, workspace: workspace, gone: make(chan struct{}), ready: make(chan struct{}),
		turns: make(chan struct{}, maxRunning), serving: make(chan struct{}, maxRunning), calls: map[string]*call{}, used: time.Now(),
	}
	p.life, p.end = context.WithCancelCause(h.life)
	p.traffic, p.endTraffic = context.WithCancel(p.life)
	p.between = p.callOfNobody()
	context.AfterFunc(p.life, func() { p.endedAt() })
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.life.Err() != nil {
		close(p.gone)
		return p
	}
	h.work.Go(func() {
		defer close(p.gone)
		p.end(p.run(program))
		p.work.Wait()
	})
	return p
}

// endedAt must be called only once life has ended.
func (p *process) endedAt() time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ended.IsZero() {
		p.ended = time.Now()
	}
	return p.ended
}

// run returns why the process has to end, after it has.
func (p *process) run(program string) (err error) {
	h, r := p.host, p.record
	installed := program == ""
	if installed {
		if program, err = h.program(r), h.restore(p.life, r); err != nil {
			return err
		}
	}
	limits := r.Grant.Limits
	slow := time.AfterFunc(time.Duration(limits.StartSeconds)*time.Second, func() {
		p.end(fmt.Errorf("it did not start within %d s", limits.StartSeconds))
	})
	defer slow.Stop()
	dir, discard, err := h.scratch(p.life)
	if err != nil {
		return err
	}
	defer discard()
	answers, stdout := io.Pipe()
	defer answers.Close()
	log, tail := mcpclient.Log()
	proxy := p.proxy()
	box, running, err := h.confine(p.life, r, program, dir, func(conn net.Conn) { proxy.ServeConn(p.currentTraffic(), conn) }, stdout, log)
	if box != nil {
		defer box.Close()
	}
	if problem.CodeOf(err) == problem.Forbidden {
		return p.between.refuse("launch", "", err)
	} else if err != nil {
		return err
	}
	// These free a read or a write that the process would otherwise hold up.
	context.AfterFunc(p.life, func() {
		answers.Close()
		running.Kill()
	})
	p.work.Go(func() {
		exit, err := running.Wait(p.life)
		p.end(cmp.Or(err, errExit(exit, limits, tail())))
	})
	broken := func(err error) error {
		select {
		case <-p.life.Done():
		case <-time.After(lastWordsWait):
			p.end(fmt.Errorf("it broke the protocol: %w", cmp.Or(err, io.EOF)))
		}
		return context.Cause(p.life)
	}
	transport := &connection{process: p, transport: &mcp.IOTransport{
		Reader: schema.Narrow(io.NopCloser(answers)), Writer: unclosed{running}, MaxLineLength: messageSlack + messageGrowth*limits.ResultKB<<10,
	}}
	client := mcp.NewClient(&mcp.Implementation{Name: "flint", Version: "1"}, &mcp.ClientOptions{Capabilities: &mcp.ClientCapabilities{}})
	if p.session, err = client.Connect(p.life, transport, &mcp.ClientSessionOptions{ProtocolVersion: protocolVersion}); err != nil {
		return broken(err)
	}
	p.work.Go(func() { _ = broken(p.session.Wait()) })
	if close(p.ready); installed {
		slow.Stop()
		p.end(p.watch())
	}
	<-p.life.Done()
	return context.Cause(p.life)
}

type unclosed struct{ io.Writer }

func (unclosed) Close() error { return nil }

func errExit(exit sandbox.Exit, limits Limits, lastWords string) error {
	if exit.OutOfMemory {
		return fmt.Errorf("it used more than %d MiB of memory", limits.MemoryMB)
	}
	return fmt.Errorf("it exited with status %d%s", exit.Code, lastWords)
}

// watch returns when the process is no longer wanted.
func (p *process) watch() error {
	for tick := time.Tick(watchInterval); ; {
		select {
		case <-p.life.Done():
			return nil
		case <-tick:
		}
		p.mu.Lock()
		idle := len(p.calls) == 0 && time.Since(p.used) > idleTimeout
		p.mu.Unlock()
		if idle || p.current(p.life) != nil {
			return errRetired
		}
	}
}

// current reports that the extension has been changed or removed since the process started.
func (p *process) current(ctx context.Context) error {
	if now, err := p.host.record(ctx, p.record.Name); err != nil || now.Revision != p.record.Revision {
		return cmp.Or(err, errRetired)
	}
	return nil
}

// await returns once the process answers.
func (p *process) await(ctx context.Context) error {
	select {
	case <-p.ready:
		return nil
	case <-p.life.Done():
		return p.failure(context.Cause(p.life))
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (p *process) failure(cause error) error {
	code := problem.Unavailable
	if problem.CodeOf(cause) == problem.Forbidden {
		code = problem.Forbidden
	}
	return problem.New(code, "the extension %s failed: %.*s", p.record.Name, maxError, cause)
}

// describe starts a program with no grant, and returns the tools that its manifest names. The limit on
// a start bounds all of that.
func (h *Host) describe(ctx context.Context, r *record, program string) ([]Tool, error) {
	trial := *r
	trial.Grant, trial.Gets = Grant{Limits: r.Grant.Limits}, Access{}
	p := h.launch(&trial, "", program)
	defer func() {
		p.end(errRetired)
		<-p.gone
	}()
	defer context.AfterFunc(ctx, func() { p.end(ctx.Err()) })()
	if err := p.await(ctx); err != nil {
		return nil, err
	}
	tools, offered := make([]Tool, len(r.Asks.Tools)), 0
	for t, err := range p.session.Tools(p.life, nil) {
		if offered++; err != nil {
			return nil, p.failure(cmp.Or(context.Cause(p.life), err))
		} else if t == nil || offered > maxOffered {
			return nil, p.failure(fmt.Errorf("it lists more than %d tools, or an empty one", maxOffered))
		}
		if i := slices.Index(r.Asks.Tools, t.Name); i >= 0 {
			schema, err := json.Marshal(t.InputSchema)
			if err != nil || schema[0] != '{' || len(schema) > maxSchema {
				return nil, p.failure(fmt.Errorf("the schema of %s is not an object of at most %d KiB", t.Name, maxSchema>>10))
			}
			tools[i] = Tool{t.Name, fmt.Sprintf("%.*s", maxDescription, t.Description), schema}
		}
	}
	if i := slices.IndexFunc(tools, func(t Tool) bool { return t.Name == "" }); i >= 0 {
		return nil, problem.New(problem.Invalid, "%s names the tool %s, which the program does not have", ManifestFile, r.Asks.Tools[i])
	}
	return tools, nil
}
