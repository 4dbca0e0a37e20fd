// Package library owns what sessions are made from: the agents, roles, skills and instructions of
// the project, of the workspace, and of the files that a session works on.
package library

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"flint.example/flint/internal/problem"
	"flint.example/flint/internal/project"
	"flint.example/flint/internal/snapshot"
	"flint.example/flint/internal/workspace"
)

// maxNotes bounds the notes that are remembered so as to give each only once.
const maxNotes = 1000

// maxVersions bounds the shared contexts whose skills are remembered.
const maxVersions = 16

// Library is safe for concurrent use. Its fields do not change once it is in use.
type Library struct {
	Workspaces *workspace.Store
	Snapshots  *snapshot.Store
	// Hidden lists the host paths that no model may be shown.
	Hidden []string
	// Note tells the user of something that was left out.
	Note func(string)

	source atomic.Pointer[Source]
	mu     sync.Mutex
	noted  map[string]bool                    // guarded by mu
	shared map[snapshot.Root][]*project.Skill // guarded by mu
}

// Source is one version of the project.
type Source struct {
	*project.Project
	// Dir is its folder, or empty for one that is not on this machine's disk.
	Dir          string
	fsys         fs.FS
	instructions string

	mu    sync.Mutex
	files map[string]snapshot.Root // guarded by mu; by Agent.Files
}

var builtin = sync.OnceValue(func() *Source { return &Source{Project: project.Builtin()} })

// Load reads a project, without putting it to use.
func (l *Library) Load(dir string, fsys fs.FS) (*Source, error) {
	p, err := project.Load(fsys)
	if err != nil {
		return nil, err
	}
	instructions, notes := project.InstructionsIn(fsys, ".")
	l.note(slices.Concat(p.Notes, notes))
	return &Source{Project: p, Dir: dir, fsys: fsys, instructions: instructions, files: map[string]snapshot.Root{}}, nil
}

// Use makes a version of the project the one for new sessions and new turns.
func (l *Library) Use(s *Source) { l.source.Store(s) }

// Source returns the version in use. Without one, there are only the built-in agents.
func (l *Library) Source() *Source {
	if s := l.source.Load(); s != nil {
		return s
	}
	return builtin()
}

func (l *Library) note(notes []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, note := range notes {
		if l.noted == nil {
			l.noted = map[string]bool{}
		}
		if !l.noted[note] && len(l.noted) < maxNotes {
			l.noted[note] = true
			l.Note(note)
		}
	}
}

// Agent returns the project's agent with a name, or else the workspace's.
func (l *Library) Agent(ctx context.Context, name string) (*project.Agent, error) {
	agent, missing := l.Source().Agent(name)
	if missing == nil {
		return agent, nil
	}
	stored, err := l.Workspaces.Agent(ctx, strings.ToLower(name))
	if code := problem.CodeOf(err); code == problem.NotFound || code == problem.Invalid {
		return nil, missing
	} else if err != nil {
		return nil, err
	}
	return project.ParseAgent(stored.Name, stored.Source)
}

// Agents returns the project's agents, and then the workspace's.
func (l *Library) Agents(ctx context.Context) ([]*project.Agent, error) {
	source := l.Source()
	agents := source.Agents()
	stored, err := l.Workspaces.Agents(ctx)
	for _, s := range stored {
		if _, missing := source.Agent(s.Name); missing == nil {
			continue
		}
		if agent, err := project.ParseAgent(s.Name, s.Source); err == nil {
			agents = append(agents, agent)
		} else {
			l.note([]string{err.Error()})
		}
	}
	return agents, err
}

// Store keeps an agent in the workspace, if accept has nothing against it.
func (l *Library) Store(ctx context.Context, name string, source []byte, accept func(*project.Agent) error) (*project.Agent, error) {
	agent, err := project.ParseAgent(name, source)
	if err != nil {
		return nil, err
	}
	if _, missing := l.Source().Agent(agent.Name); missing == nil {
		return nil, problem.New(problem.Conflict, "the project has an agent %q already", agent.Name)
	}
	if agent.Role != "" {
		if _, err := l.Source().Role(agent.Role); err != nil {
			return nil, err
		}
	}
	if err := accept(agent); err != nil {
		return nil, err
	}
	return agent, l.Workspaces.PutAgent(ctx, agent.Name, source)
}

// StartingFiles returns the pinned snapshot with which a served session of an agent starts: the
// folder that the agent names, or else the workspace's files.
func (l *Library) StartingFiles(ctx context.Context, agent *project.Agent) (snapshot.Root, error) {
	if agent.Files == "" {
		return l.Workspaces.Files(ctx)
	}
	s := l.Source()
	if s.fsys == nil {
		return snapshot.Root{}, problem.New(problem.Invalid, "agent %s starts with the project's folder %s, but there is no project", agent.Name, agent.Files)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if root, ok := s.files[agent.Files]; ok {
		return root, nil
	}
	bundle, err := s.Files(agent)
	if err != nil {
		return snapshot.Root{}, err
	}
	r, w := io.Pipe()
	defer r.Close()
	go func() { w.CloseWithError(writeTar(w, bundle)) }()
	saved, err := l.Snapshots.Import(ctx, r, snapshot.Limits{})
	if err == nil {
		err = saved.Commit("project")
	}
	if err != nil {
		return snapshot.Root{}, err
	}
	s.files[agent.Files] = saved.Root
	return saved.Root, nil
}

func writeTar(w io.Writer, bundle *project.Bundle) error {
	archive := tar.NewWriter(w)
	err := each(bundle, func(name string, info fs.FileInfo, content io.Reader) error {
		// The files of an embedded project are read-only, and a session's must not be.
		header := &tar.Header{Name: name, Size: info.Size(), Mode: int64(info.Mode().Perm()&0o111 | 0o644), ModTime: info.ModTime()}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		_, err := io.Copy(archive, content)
		return err
	})
	return errors.Join(err, archive.Close())
}

func each(bundle *project.Bundle, visit func(name string, info fs.FileInfo, content io.Reader) error) error {
	for _, name := range bundle.Names {
		f, err := bundle.Open(name)
		if err != nil {
			return err
		}
		info, err := f.Stat()
		if err == nil {
			err = visit(name, info, f)
		}
		if err := errors.Join(err, f.Close()); err != nil {
			return err
		}
	}
	return nil
}
