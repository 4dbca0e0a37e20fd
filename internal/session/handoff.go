package session

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"

	"flint.example/flint/internal/auth"
	"flint.example/flint/internal/durable"
	"flint.example/flint/internal/fleet"
	"flint.example/flint/internal/problem"
	"flint.example/flint/internal/sandbox"
	"flint.example/flint/internal/session/transcript"
	"flint.example/flint/internal/snapshot"
	"flint.example/flint/internal/space"
	"flint.example/flint/internal/tool"
)

const claimTool = "space_claim"

// NewHandoff describes a handoff that a user offers.
type NewHandoff struct {
	State   json.RawMessage `json:"state,omitempty"`
	Session string          `json:"session,omitempty" doc:"The session whose work folder, as last saved, goes with it."`
}

// Offer leaves a handoff in a space. A repeat with the same idempotency key gets the first one.
func (m *Manager) Offer(ctx context.Context, slug string, n NewHandoff, key string) (json.RawMessage, error) {
	var files space.Files
	if n.Session != "" {
		if err := auth.Require(ctx, auth.ReadSessions); err != nil {
			return nil, err
		} else if err := m.flush(ctx, n.Session); err != nil {
			return nil, err
		}
		history, where, _, err := m.files(ctx, n.Session)
		if err == nil {
			files, err = m.portable(ctx, where, history.Root)
		}
		if err != nil {
			return nil, err
		}
	}
	defer files.Release()
	return m.Durable.DoSized(ctx, space.Name(slug), len(n.State), durable.Once(key, n, func(_ context.Context, o *durable.Object) (any, error) {
		return space.Offer(o, auth.From(ctx).User, n.State, files)
	}))
}

// portable returns the work folder of a checkpoint.
func (m *Manager) portable(ctx context.Context, where fleet.Place, root snapshot.Root) (space.Files, error) {
	if !where.InMemory() || root.IsZero() {
		return space.Files{Root: root}, nil
	}
	sub, err := m.Snapshots.Sub(ctx, root, workName)
	if err != nil {
		return space.Files{}, err
	}
	return space.Files{Root: sub.Root, Pending: sub}, nil
}

// WorkFolder snapshots the work folder of the session that makes a tool call, as it is now.
func WorkFolder(ctx context.Context, env tool.Env) (space.Files, error) {
	c, copied := env.(*toolRun), &transcript.Created{}
	if err := c.forkFiles(ctx, copied); err != nil {
		return space.Files{}, err
	}
	return c.s.portable(ctx, c.box.Place, copied.Branch.Files)
}

func handoffTools() []tool.Tool {
	// A second run of either finds what the first has done.
	return []tool.Tool{
		tool.Repeatable(takingAny(own("space_handoff", "Leave work in a space for exactly one other agent to claim. Publish a message to tell them.", func(c *toolRun, ctx context.Context, args struct {
			Space string   `json:"space"`
			State anything `json:"state"`
			Files bool     `json:"files,omitempty" jsonschema:"Add a snapshot of your work folder."`
		}) (_ any, err error) {
			var files space.Files
			if args.Files {
				files, err = WorkFolder(ctx, c)
			}
			if err != nil {
				return nil, err
			}
			defer files.Release()
			return c.once(ctx, space.Name(args.Space), func(_ context.Context, o *durable.Object) (any, error) {
				return space.Offer(o, c.ID(), args.State.raw, files)
			})
		}))),
		tool.Repeatable(own(claimTool, "Take a handoff of a space, and return its state, or null if none is left. Any files are unpacked into dir.", (*toolRun).claim)),
	}
}

type claimArguments struct {
	Space string `json:"space"`
	ID    int64  `json:"id,omitempty" jsonschema:"By default the oldest that nobody has."`
	Dir   string `json:"dir,omitempty" jsonschema:"By default handoff-ID. Files that are there already are replaced."`
}

func (c *toolRun) claim(ctx context.Context, args claimArguments) (any, error) {
	var got struct {
		*space.Handoff
		Dir string `json:"dir,omitempty"`
	}
	raw, err := c.once(ctx, space.Name(args.Space), func(_ context.Context, o *durable.Object) (any, error) {
		return space.Claim(o, args.ID, c.ID(), true)
	})
	if err == nil {
		err = json.Unmarshal(raw, &got.Handoff)
	}
	if err != nil || got.Handoff == nil {
		return nil, err
	}
	if !got.Snapshot.IsZero() {
		got.Dir = cmp.Or(args.Dir, fmt.Sprint("handoff-", got.ID))
		if err := c.unpack(ctx, got.Snapshot, got.Dir); err != nil {
			return nil, fmt.Errorf("handoff %d is yours, but its files were not unpacked; claim it again by its id: %w", got.ID, err)
		}
	}
	return got, nil
}

// unpack has the sandbox itself write a snapshot, so that no name in that can reach beyond it.
func (c *toolRun) unpack(ctx context.Context, root snapshot.Root, dir string) error {
	box, err := c.Sandbox(ctx)
	if err != nil {
		return err
	}
	archive, w := io.Pipe()
	exported := make(chan error, 1)
	go func() {
		err := c.s.Snapshots.Export(ctx, root, w)
		w.CloseWithError(err)
		exported <- err
	}()
	var output tool.Capture
	exit, err := box.Exec(ctx, sandbox.Command{
		Script: `mkdir -p -- "$HANDOFF" && cd -- "$HANDOFF" && tar -xf - && cat > /dev/null`, Env: []string{"HANDOFF=" + dir},
		Stdin: archive, Stdout: &output, Stderr: &output,
	})
	archive.Close()
	if err == nil && exit.Code != 0 {
		err = problem.New(problem.Invalid, "%s", output.String())
	}
	return cmp.Or(err, <-exported)
}
