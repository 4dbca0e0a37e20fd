package session

import (
	"cmp"
	"context"
	"crypto/sha256"
	_ "embed"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/tidwall/gjson"

	"flint.example/flint/internal/actor"
	"flint.example/flint/internal/agent"
	"flint.example/flint/internal/gate"
	"flint.example/flint/internal/model"
	"flint.example/flint/internal/problem"
	"flint.example/flint/internal/session/compact"
	"flint.example/flint/internal/session/transcript"
	"flint.example/flint/internal/tool"
)

// The log has a host call's arguments and result whole up to maxRecorded bytes, and otherwise their
// first recordedStart characters and their digest.
const maxRecorded, recordedStart = 16 << 10, 1000

//go:embed codeonly.md
var codeOnlyGuide string

// helpers are the tools for which the kernel has functions of its own.
var helpers = []string{"bash", "read", "write", "edit", "list"}

// hostCalls serves the calls of one cell.
type hostCalls struct {
	*run
	waited atomic.Bool
}

type hostCallsKey struct{}

// functions returns the granted tools that code can call.
func (b *briefing) functions(granted []string) []model.Tool {
	return slices.DeleteFunc(b.described(granted), func(t model.Tool) bool { return t.Name == pythonTool || t.Name == transcript.FinishTool })
}

// describeFunctions gives each a line, for a model that is offered nothing but the kernel.
func describeFunctions(functions []model.Tool) string {
	var b strings.Builder
	b.WriteString(strings.TrimSpace(codeOnlyGuide) + "\n")
	for _, f := range functions {
		if !slices.Contains(helpers, f.Name) {
			summary, _, _ := strings.Cut(f.Description, "\n")
			fmt.Fprintf(&b, "- `%s(%s)`: %.200s\n", f.Name, parameters(f.Schema), summary)
		}
	}
	return b.String()
}

// parameters lists a schema's properties in its own order.
func parameters(schema json.RawMessage) string {
	var names []string
	required := gjson.GetBytes(schema, "required").Array()
	for key := range gjson.GetBytes(schema, "properties").ForEach {
		name := key.Str
		if key.Exists() && !slices.ContainsFunc(required, func(r gjson.Result) bool { return r.Str == name }) {
			name += "=None"
		}
		names = append(names, name)
	}
	return strings.Join(names, ", ")
}

// callHost takes a cell's call through the gate. The result is JSON.
func callHost(ctx context.Context, name string, arguments json.RawMessage) (result json.RawMessage, err error) {
	h := ctx.Value(hostCallsKey{}).(*hostCalls)
	s, id := h.s, NewID(ctx, "")
	c := &toolRun{run: h.run, call: agent.Call{ToolCall: &model.ToolCall{ID: id, Name: name, Arguments: arguments}}, tool: h.tool(name)}
	var g *gate.Gate
	if err := s.read(func() {
		g = s.gate(id)
		g.Grants = grants(s.state, true)
	}); err != nil {
		return nil, err
	}
	c.granted = g.Grants.Tools
	action := c.action(ctx, g)
	err = g.Cross(ctx, gate.Effect{
		Action: action, ID: id,
		Intent: func(gate.Reservation) error {
			return s.record(&transcript.HostCalled{ID: id, Name: name, Arguments: excerpt(arguments)})
		},
		Run: func(gate.Reservation) (gate.Spend, error) {
			out, err := c.tool.Run(ctx, c, arguments)
			if c.waited || out.Waiting {
				h.waited.Store(true)
			}
			if err != nil && out.Text != "" {
				return gate.Spend{}, fmt.Errorf("%w\n%s", err, out.Text)
			} else if err != nil {
				return gate.Spend{}, err
			}
			if out.Data == nil {
				out.Data = out.Text
			}
			result, err = json.Marshal(out.Data)
			return gate.Spend{}, err
		},
		Outcome: func(err error) error {
			answer := &transcript.HostAnswered{ID: id, Name: name, Result: excerpt(result)}
			if err != nil {
				answer.Error = compact.Shorten(err.Error(), maxRecorded)
			}
			return cmp.Or(s.actor.Stage(func(tx *actor.Tx) error {
				if tx.Append(answer); c.data != nil && s.state.Turn != nil {
					tx.Append(&transcript.ResultAccepted{Data: c.data})
				}
				return nil
			}), err)
		},
	})
	return result, err
}

func excerpt(value json.RawMessage) transcript.Excerpt {
	if len(value) <= maxRecorded {
		return transcript.Excerpt{Value: value}
	}
	return transcript.Excerpt{Start: fmt.Sprintf("%.*s", recordedStart, value), Bytes: len(value), SHA256: fmt.Sprintf("%x", sha256.Sum256(value))}
}

// anything is a tool's argument that takes any JSON, and keeps its digits and its order.
type anything struct{ raw json.RawMessage }

func (a *anything) UnmarshalJSON(raw []byte) error {
	a.raw = slices.Clone(raw)
	return nil
}

func selfTools() []tool.Tool {
	done := own("done", "End your turn after this call, with a value as your answer.", func(c *toolRun, _ context.Context, args struct {
		Value anything `json:"value"`
	}) (any, error) {
		var inTurn bool
		err := c.s.read(func() { inTurn = c.s.state.Turn != nil && c.s.state.Turn.Call.Tool == nil })
		switch value := args.Value.raw; {
		case err != nil:
		case !inTurn:
			err = problem.New(problem.Conflict, "there is no turn to end")
		case len(value) > MaxMessageBytes:
			err = problem.New(problem.TooLarge, "an answer has at most %d MiB: write it to a file", MaxMessageBytes>>20)
		case c.result != nil:
			err = c.result.Validate(value)
		}
		if err != nil {
			return nil, err
		}
		c.data = args.Value.raw
		return "The answer is accepted.", nil
	})
	done.Schema = json.RawMessage(`{"type":"object","properties":{"value":{}},"required":["value"]}`)
	return []tool.Tool{
		tool.Repeatable(done),
		own("compact_run", "Have your older messages summarised before your next step. Variables stay.", func(c *toolRun, _ context.Context, args struct {
			Focus string `json:"focus,omitempty"`
		}) (any, error) {
			return "It is requested.", c.s.record(&transcript.CompactionRequested{Focus: compact.Shorten(args.Focus, maxFocusBytes)})
		}),
		tool.Repeatable(own("metrics", "Return your usage, cost, budget and context size.", func(c *toolRun, _ context.Context, _ struct{}) (m any, err error) {
			err = c.s.read(func() {
				state := c.s.state
				m = map[string]any{
					"usage": state.Total.Usage, "costUsd": state.Total.CostUSD(), "budget": state.Effective().Budget, "spent": state.Period.Spent,
					"contextTokens": state.Measured.Tokens + compact.Messages(state.Messages[state.Measured.Messages:]),
					"turns":         state.Turns, "cells": state.Kernel.Cells, "children": len(state.Family.Children), "childrenAtWork": state.Family.Working,
				}
			})
			return m, err
		})),
	}
}
