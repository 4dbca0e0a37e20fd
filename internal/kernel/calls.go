package kernel

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"flint.example/flint/internal/model"
	"flint.example/flint/internal/schema"
)

const (
	// MaxCallBytes bounds the arguments of a host call, and its result, as JSON.
	MaxCallBytes = 64 << 20
	// maxWaitingBytes bounds the calls in progress together. Each counts as its arguments and callOverhead.
	maxWaitingBytes = 256 << 20
	callOverhead    = 32 << 10
)

// host returns the function that serves a cell's calls.
func (c *Config) host(granted []model.Tool) func(context.Context, string, json.RawMessage) ([]byte, error) {
	return func(ctx context.Context, name string, args json.RawMessage) ([]byte, error) {
		if c.Host == nil || !slices.ContainsFunc(granted, func(t model.Tool) bool { return t.Name == name }) {
			return nil, fmt.Errorf("%.80q is not granted", name)
		}
		if schema.Wider(args) {
			return nil, fmt.Errorf("the arguments of %s have more than %d JSON values: pass them as text, or in a file", name, schema.MaxValues)
		}
		result, err := c.Host(ctx, name, args)
		if err == nil && len(result) > MaxCallBytes {
			return nil, fmt.Errorf("the result of %s takes %d bytes, and the limit is %d", name, len(result), MaxCallBytes)
		}
		return result, err
	}
}

// call starts to serve a request. The caller holds mu, so it never waits.
func (p *process) call(r *report) {
	t, size := p.task, len(r.Name)+len(r.Args)+callOverhead
	switch {
	case t == nil || closed(t.done) || t.asks != r.Op:
		p.refuse(r.ID, "host functions work only while a cell runs")
		return
	case t.callBytes+size > maxWaitingBytes || t.cancels[r.ID] != nil:
		p.refuse(r.ID, "too many host calls are waiting: make fewer or smaller ones at once")
		return
	}
	ctx, cancel := context.WithCancel(t.ctx)
	t.cancels[r.ID], t.callBytes = cancel, t.callBytes+size
	id, name, args := r.ID, r.Name, r.Args
	t.calls.Go(func() {
		var result []byte
		err := t.slots.acquire(ctx)
		if err == nil {
			// The slot is kept until the reply is queued, which bounds the results in memory.
			defer t.slots.release()
			result, err = t.serve(t.large.Join(ctx), name, args)
		}
		reply := order{Op: "reply", ID: id}
		if err != nil {
			result, reply.Error = nil, cmp.Or(shorten(err.Error(), p.config.OutputBytes), "the call failed")
		}
		p.reply(t, reply, result)
		cancel()
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(t.cancels, id)
		t.callBytes -= size
	})
}

// reply answers a request. Once its task has ended, the process has the grace to take the answer.
func (p *process) reply(t *task, reply order, body []byte) {
	if p.send(t.ctx, reply, body) {
		return
	}
	ctx, cancel := context.WithTimeout(p.life, p.config.Grace)
	defer cancel()
	if !p.send(ctx, reply, body) {
		p.stop(errDeaf)
	}
}

// refuse answers without waiting. A process that leaves so many answers unread is killed.
func (p *process) refuse(id int64, why string) {
	select {
	case p.refusals <- encode(order{Op: "reply", ID: id, Error: why}, nil):
	default:
		p.stop(errDeaf)
	}
}
