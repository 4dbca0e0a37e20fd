package session

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"flint.example/flint/internal/actor"
	"flint.example/flint/internal/gate"
	"flint.example/flint/internal/kernel"
	"flint.example/flint/internal/model"
	"flint.example/flint/internal/problem"
	"flint.example/flint/internal/session/compact"
	"flint.example/flint/internal/session/transcript"
	"flint.example/flint/internal/tool"
)

// maxQueries bounds the calls of a run's batches that run at once, and maxBatch all of one batch.
const maxQueries, maxBatch = 16, 10_000

// maxBatchBytes bounds a batch's answers as JSON, so that their list fits in a host call's result.
const maxBatchBytes = int64(kernel.MaxCallBytes - maxBatch*len("[null],"))

// checkChoice refuses a model that an agent has named and that neither the catalog nor the settings
// describe: nothing says what it costs, and it is most likely made up.
func (m *Manager) checkChoice(ctx context.Context, name, own string) error {
	if name == "" || name == own {
		return nil
	}
	if _, err := m.vet(ctx, transcript.Manner{Model: name}); err != nil {
		return err
	}
	chosen, err := m.Resolve(ctx, name)
	if err == nil && chosen.Unknown && chosen.ID != own {
		return problem.New(problem.Invalid, "the model %s is unknown: it is neither in the catalog nor in the settings", chosen.ID)
	}
	return err
}

// querier returns a function that makes one model call outside the conversation, by default with the
// session's own model.
func (r *run) querier(ctx context.Context, name, purpose string) (*model.Model, func(context.Context, model.Request) (string, error), error) {
	var g *gate.Gate
	if err := r.s.read(func() { g = r.s.gate("") }); err != nil {
		return nil, nil, err
	}
	m, err := r.s.Resolve(ctx, cmp.Or(name, g.Model))
	if err != nil {
		return nil, nil, err
	}
	g.Model = m.ID
	return m, func(ctx context.Context, request model.Request) (text string, err error) {
		p := &prompt{id: NewID(ctx, ""), purpose: purpose, request: request, model: m, gate: g}
		p.tokens = compact.Text(request.System) + compact.Messages(request.Messages)
		p.request.MaxOutput = compact.Output(m.Info, m.Window, p.tokens)
		err = r.callModel(ctx, p, func(reply *model.Reply, charge transcript.Charge) (actor.Body, error) {
			if err := incomplete(reply.Stop); err != nil {
				return nil, problem.New(failure(err).Code, "%s", err.Error())
			}
			text = reply.Message.Text()
			return &transcript.ModelAnswered{ID: p.id, Charge: charge}, nil
		})
		return text, err
	}, nil
}

func queryTools() []tool.Tool {
	return []tool.Tool{
		own("llm_query", "Ask a model one question, with no tools and nothing of your conversation, and return its answer.",
			func(c *toolRun, ctx context.Context, args struct {
				Prompt string `json:"prompt"`
				Model  string `json:"model,omitempty"`
			}) (any, error) {
				answers, err := c.query(ctx, []string{args.Prompt}, args.Model)
				if err != nil {
					return nil, err
				}
				return *answers[0], nil
			}),
		own("llm_query_batched", "Ask many such questions in parallel, and return the answers in order, with null for any that failed.",
			func(c *toolRun, ctx context.Context, args struct {
				Prompts []string `json:"prompts"`
				Model   string   `json:"model,omitempty"`
			}) (any, error) {
				// A batch keeps its places to its end, so that few collect answers at one time.
				places := int64(min(len(args.Prompts), maxQueries))
				if err := c.batches.Acquire(ctx, places); err != nil {
					return nil, err
				}
				defer c.batches.Release(places)
				return c.query(ctx, args.Prompts, args.Model)
			}),
	}
}

// query keeps the answers that have been paid for: it fails only if every call does.
func (c *toolRun) query(ctx context.Context, prompts []string, name string) ([]*string, error) {
	if len(prompts) > maxBatch {
		return nil, problem.New(problem.TooLarge, "a batch has at most %d prompts", maxBatch)
	}
	for _, prompt := range prompts {
		if strings.TrimSpace(prompt) == "" {
			return nil, problem.New(problem.Invalid, "a prompt is empty")
		}
	}
	if err := c.s.checkChoice(ctx, name, c.settings.Model); err != nil {
		return nil, err
	}
	_, ask, err := c.querier(ctx, name, forQuery)
	if err != nil {
		return nil, err
	}
	answers := make([]*string, len(prompts))
	var calls errgroup.Group
	var failed, inARow, size atomic.Int64
	calls.SetLimit(maxQueries)
	for i, prompt := range prompts {
		// Whatever has failed so many calls in a row would fail the rest too.
		if inARow.Load() >= 2*maxQueries || size.Load() > maxBatchBytes {
			failed.Add(1)
			continue
		}
		calls.Go(func() error {
			answer, err := ask(ctx, model.Request{Messages: []*model.Message{model.UserText(prompt)}})
			if encoded, _ := json.Marshal(answer); err == nil && size.Add(int64(len(encoded))) > maxBatchBytes { // Any string has a JSON form.
				err = problem.New(problem.TooLarge, "the answers of a batch have at most %d MiB: ask for the rest in another", kernel.MaxCallBytes>>20)
			}
			if err != nil {
				failed.Add(1)
				inARow.Add(1)
				return err
			}
			answers[i] = &answer
			inARow.Store(0)
			return nil
		})
	}
	if err = calls.Wait(); err == nil || int(failed.Load()) == len(prompts) || ctx.Err() != nil {
		return answers, err
	}
	c.s.notices.add(fmt.Sprintf("%d of %d queries have no answer. The first failure: %v", failed.Load(), len(prompts), err))
	return answers, nil
}
