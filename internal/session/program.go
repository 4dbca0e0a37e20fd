package session

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"time"

	"flint.example/flint/internal/model"
	"flint.example/flint/internal/problem"
	"flint.example/flint/internal/sandbox"
	"flint.example/flint/internal/tool"
)

// MaxProgramBytes bounds each stream and each file that a program gets from a sandbox.
const MaxProgramBytes = 16 << 20

// Operation is something that a program does in a session's sandbox, without a model. It takes its
// place among the session's turns, and its result's text is an Outcome as JSON. Exactly one of
// Command, Read, Write, List, Remove and Task is set.
type Operation struct {
	Command string        `json:"command,omitempty"`
	Stdin   []byte        `json:"stdin,omitempty"`
	Timeout time.Duration `json:"timeout,omitempty"`
	Read    string        `json:"read,omitempty"`
	Write   string        `json:"write,omitempty"`
	Content []byte        `json:"content,omitempty"`
	List    string        `json:"list,omitempty"`
	Remove  string        `json:"remove,omitempty"`
	// Task's result is the child's answer, and not an Outcome.
	Task *TaskArguments `json:"task,omitempty"`
}

// Outcome is what an Operation gives.
type Outcome struct {
	Stdout   []byte   `json:"stdout,omitempty"`
	Stderr   []byte   `json:"stderr,omitempty"`
	ExitCode int      `json:"exitCode,omitempty"`
	TimedOut bool     `json:"timedOut,omitempty"`
	Content  []byte   `json:"content,omitempty"`
	Names    []string `json:"names,omitempty"`
	// Missing reports that the file does not exist.
	Missing bool `json:"missing,omitempty"`
}

const lookTool, actTool = "program.look", "program.act"

func (o *Operation) call() (*model.ToolCall, error) {
	if len(o.Content)+len(o.Stdin) > MaxProgramBytes {
		return nil, problem.New(problem.TooLarge, "a program may send at most %d MiB to a sandbox at a time", MaxProgramBytes>>20)
	}
	name, arguments := actTool, any(o)
	if o.Task != nil {
		name, arguments = taskTool, o.Task
	} else if o.Read != "" || o.List != "" {
		name = lookTool
	}
	raw, err := json.Marshal(arguments)
	return &model.ToolCall{ID: "program", Name: name, Arguments: raw}, err
}

func programTools() []tool.Tool {
	run := func(ctx context.Context, env tool.Env, arguments json.RawMessage) (tool.Output, error) {
		var o Operation
		box, err := env.Sandbox(ctx)
		if err := errors.Join(err, json.Unmarshal(arguments, &o)); err != nil {
			return tool.Output{}, err
		}
		outcome, err := o.run(ctx, box, env.(*toolRun).s.outputShare())
		if outcome.Missing = errors.Is(err, fs.ErrNotExist); err != nil && !outcome.Missing {
			return tool.Output{}, err
		}
		text, err := json.Marshal(outcome)
		return tool.Output{Text: string(text)}, err
	}
	return []tool.Tool{{Tool: model.Tool{Name: actTool}, Run: run}, {Tool: model.Tool{Name: lookTool}, Run: run, Repeatable: true}}
}

var errTooMuch = problem.New(problem.TooLarge, "a program gets at most %d MiB of a file or of a command's output", MaxProgramBytes>>20)

func (o *Operation) run(ctx context.Context, box sandbox.Sandbox, share *outputShare) (out Outcome, err error) {
	files := box.Files()
	switch {
	case o.Write != "":
		return out, files.Write(ctx, o.Write, bytes.NewReader(o.Content))
	case o.Remove != "":
		return out, files.Remove(ctx, o.Remove, true)
	case o.Read != "":
		r, err := files.Read(ctx, o.Read)
		if err != nil {
			return out, err
		}
		defer r.Close()
		content := &bounded{limit: MaxProgramBytes}
		if _, err := io.Copy(content, r); content.full {
			return out, errTooMuch
		} else if err != nil {
			return out, err
		}
		return Outcome{Content: content.data}, nil
	case o.List != "":
		return list(ctx, files, o.List)
	}
	return o.exec(ctx, box, share)
}

func list(ctx context.Context, files sandbox.Files, dir string) (out Outcome, err error) {
	const maxNames = 100_000
	listing, err := files.List(ctx, sandbox.ListQuery{Path: dir, Depth: 1, Limit: maxNames})
	if listing.Truncated {
		return out, problem.New(problem.TooLarge, "%s has too many entries to list", dir)
	}
	for _, entry := range listing.Entries {
		if entry.IsDir() {
			entry.Name += "/"
		}
		out.Names = append(out.Names, entry.Name)
	}
	return out, err
}

func (o *Operation) exec(ctx context.Context, box sandbox.Sandbox, share *outputShare) (Outcome, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	stdout, stderr := &bounded{limit: MaxProgramBytes, onFull: stop}, &bounded{limit: MaxProgramBytes, onFull: stop}
	cmd := sandbox.Command{Script: o.Command, Stdout: stdout, Stderr: stderr, Timeout: o.Timeout}
	if share != nil {
		cmd.Stdout, cmd.Stderr = sharing{share, stdout}, sharing{share, stderr}
	}
	if o.Stdin != nil {
		cmd.Stdin = bytes.NewReader(o.Stdin)
	}
	exit, err := box.Exec(ctx, cmd)
	if share != nil && share.refused() {
		err = errCrewOutput
	} else if stdout.full || stderr.full {
		err = errTooMuch
	}
	return Outcome{Stdout: stdout.data, Stderr: stderr.data, ExitCode: exit.Code, TimedOut: exit.TimedOut}, err
}

// bounded is a buffer that refuses whatever would take it past a limit, and all after that.
type bounded struct {
	data   []byte
	limit  int
	full   bool
	onFull func()
}

func (b *bounded) Write(p []byte) (int, error) {
	if b.full = b.full || len(b.data)+len(p) > b.limit; !b.full {
		b.data = append(b.data, p...)
		return len(p), nil
	}
	if b.onFull != nil {
		b.onFull()
	}
	return 0, io.ErrShortWrite
}
