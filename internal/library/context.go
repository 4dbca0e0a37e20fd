package library

import (
	"cmp"
	"context"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"flint.example/flint/internal/project"
	"flint.example/flint/internal/snapshot"
	"flint.example/flint/internal/workspace"
)

// Query describes a turn.
type Query struct {
	// Folder is the user's folder that it works on. Otherwise Files is its work folder's checkpoint.
	Folder string
	Files  snapshot.Root
	// Origin is the user's folder that it works on, or on a copy of.
	Origin string
	// WorkDir is the work folder's path in the sandbox, and Dir is where the turn starts below that.
	WorkDir, Dir string
	// Skills names those that may be loaded. Nil is all.
	Skills []string
	Role   string
}

// Context is what a turn's model is told, apart from its agent's own prompt.
type Context struct {
	Project, Role string
	workspace.Layers
	// Skills are those on offer, sorted by name.
	Skills []*project.Skill

	query  Query
	byName map[string]Skill
	// shelves hold skills that are called by their paths, nearest first.
	shelves []shelf
	folder  *Folder
}

// shelf is a place with skills. inside is its path in the sandbox, if it has one.
type shelf struct {
	fsys   fs.FS
	inside string
}

// Gather reads a turn's context. The caller closes it.
func (l *Library) Gather(ctx context.Context, q Query) (_ *Context, err error) {
	source := l.Source()
	c := &Context{query: q, byName: map[string]Skill{}}
	if q.Role != "" {
		role, err := source.Role(q.Role)
		if err != nil {
			return nil, err
		}
		c.Role = role.Prompt
	}
	if c.Layers, err = l.Workspaces.Layers(ctx); err != nil {
		return nil, err
	}
	shared, root, err := l.Workspaces.Context(ctx)
	if err != nil {
		return nil, err
	}
	own, err := l.gatherFiles(ctx, c)
	if err != nil {
		return nil, err
	}
	// The project's instructions are among those of a session that works on the project itself.
	if c.Project = own; source.instructions != "" && source.instructions != own && (q.Origin == "" || q.Origin != source.Dir) {
		c.Project = strings.TrimSpace(source.instructions + "\n\n" + own)
	}
	if source.fsys != nil {
		c.shelve(shelf{fsys: source.fsys}, source.Skills)
	}
	if !root.IsZero() {
		l.findShared(c, root, shelf{fsys: underAgents{shared}})
	}
	for _, name := range slices.Sorted(maps.Keys(c.byName)) {
		if c.allows(name) {
			c.Skills = append(c.Skills, c.byName[name].Skill)
		}
	}
	return c, nil
}

// gatherFiles finds the skills in the files that the turn works on, and returns their instructions.
func (l *Library) gatherFiles(ctx context.Context, c *Context) (instructions string, err error) {
	q, dir := c.query, cmp.Or(c.query.Dir, ".")
	var files fs.FS
	switch {
	case q.Folder != "":
		if c.folder, err = l.OpenFolder(q.Folder); err != nil {
			return "", err
		}
		files = c.folder
	case q.Files.IsZero():
		return "", nil
	default:
		files = l.Snapshots.FS(ctx, q.Files)
	}
	var notes []string
	if q.Folder != "" && dir == "." {
		instructions, notes = project.Instructions(q.Folder, l.Hidden)
	} else if info, err := fs.Stat(files, dir); err == nil && info.IsDir() {
		instructions, notes = project.InstructionsIn(files, dir)
	}
	l.noteUnlessEnded(ctx, notes)
	for ; ; dir = path.Dir(dir) {
		if sub, err := fs.Sub(files, dir); err == nil {
			l.find(ctx, c, shelf{sub, path.Join(q.WorkDir, dir)})
		}
		if dir == "." {
			return instructions, nil
		}
	}
}

func (l *Library) find(ctx context.Context, c *Context, s shelf) {
	skills, notes := project.FindSkills(s.fsys)
	l.noteUnlessEnded(ctx, notes)
	c.shelve(s, skills)
}

// findShared reads the skills of one version of a shared context once, rather than at every turn.
func (l *Library) findShared(c *Context, version snapshot.Root, s shelf) {
	l.mu.Lock()
	known, ok := l.shared[version]
	l.mu.Unlock()
	if ok {
		skills := make([]*project.Skill, len(known))
		for i, skill := range known {
			skills[i] = skill.In(s.fsys)
		}
		c.shelve(s, skills)
		return
	}
	skills, notes := project.FindSkills(s.fsys)
	c.shelve(s, skills)
	// A skill that was skipped may be read at the next try.
	if l.note(notes); len(notes) > 0 {
		return
	}
	for _, skill := range skills {
		known = append(known, skill.In(nil))
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.shared == nil || len(l.shared) == maxVersions {
		l.shared = map[snapshot.Root][]*project.Skill{}
	}
	l.shared[version] = known
}

// noteUnlessEnded keeps quiet about files that could not be read only because ctx has ended.
func (l *Library) noteUnlessEnded(ctx context.Context, notes []string) {
	if ctx.Err() == nil {
		l.note(notes)
	}
}

// shelve adds skills behind those that are nearer.
func (c *Context) shelve(s shelf, skills []*project.Skill) {
	c.shelves = append(c.shelves, s)
	for _, skill := range skills {
		if _, nearer := c.byName[skill.Name]; !nearer {
			c.byName[skill.Name] = Skill{skill, s.inside}
		}
	}
}

func (c *Context) allows(name string) bool {
	return c.query.Skills == nil || slices.ContainsFunc(c.query.Skills, func(allowed string) bool { return strings.EqualFold(allowed, name) })
}

// Close ends the reading of skills.
func (c *Context) Close() {
	if c.folder != nil {
		c.folder.Close()
	}
}

// underAgents shows the shared context as a project's .agents folder, which has its skills.
type underAgents struct{ shared fs.FS }

func below(name string) string { return path.Join(".", strings.TrimPrefix(name+"/", ".agents/")) }

func (u underAgents) Open(name string) (fs.File, error)      { return u.shared.Open(below(name)) }
func (u underAgents) Lstat(name string) (fs.FileInfo, error) { return fs.Lstat(u.shared, below(name)) }
func (u underAgents) ReadLink(name string) (string, error)   { return fs.ReadLink(u.shared, below(name)) }
