package session

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"unique"

	"flint.example/flint/internal/actor"
	"flint.example/flint/internal/fleet"
	"flint.example/flint/internal/harness"
	"flint.example/flint/internal/journal"
	"flint.example/flint/internal/library"
	"flint.example/flint/internal/model"
	"flint.example/flint/internal/project"
	"flint.example/flint/internal/schema"
	"flint.example/flint/internal/session/compact"
	"flint.example/flint/internal/session/transcript"
	"flint.example/flint/internal/tool"
)

// Layer is one part of what a model sees.
type Layer struct {
	Name   string `json:"name" enum:"system,project,specs,role,tasks,tools,messages"`
	Tokens int    `json:"tokens" doc:"An estimate."`
	Text   string `json:"text"`
}

// briefing is what a turn's model is told and offered. It is gathered once a turn, so the start of
// each request stays the same and providers can cache it.
type briefing struct {
	system string
	// interned lets sessions with the same system prompt share its memory.
	interned unique.Handle[string]
	gathered *library.Context
	// tools are all that the turn could be granted, sorted by name. Sessions share the slice.
	tools []tool.Tool
	// useless names those of them that cannot work in this turn.
	useless  []string
	result   *schema.Schema
	codeOnly bool
}

// gather reads what a session's files, project and workspace have to say. The caller closes it.
func (m *Manager) gather(ctx context.Context, set transcript.Settings, files fleet.Plan) (*library.Context, error) {
	q := library.Query{Dir: set.Dir, Skills: set.Skills, Role: set.Role, Origin: set.Folder, WorkDir: m.Fleet.Box(files).WorkDir()}
	var err error
	if files.Shared() {
		q.Folder = files.Folder
	} else if q.Files, err = m.workFolder(ctx, files.Place, files.From); err != nil {
		return nil, err
	}
	return m.Library.Gather(ctx, q)
}

// equip finds the tools that a turn or a cell can use.
func (b *briefing) equip(ctx context.Context, r registry, set transcript.Settings) (err error) {
	b.codeOnly = set.CodeOnly && slices.Contains(set.Grants.Tools, pythonTool)
	b.tools, b.useless = r.tools, nil
	if b.gathered == nil || len(b.gathered.Skills) == 0 {
		b.useless = append(b.useless, skillTool)
	}
	if set.Depth >= maxDepth {
		b.useless = append(b.useless, taskTool, spawnTool)
	}
	if set.Sandbox == fleet.Virtual {
		b.useless = append(b.useless, pythonTool)
	}
	if len(set.Result) > 0 {
		if b.result, err = schema.Compile(set.Result); err != nil {
			return err
		}
		b.tools = append(slices.Clip(b.tools), finishTool(b.result))
		slices.SortFunc(b.tools, byName)
	}
	return b.mount(ctx, &r, set.Grants.Tools)
}

// brief also returns the layers of the system prompt, in the order of how rarely they change.
func (m *Manager) brief(ctx context.Context, id string, set transcript.Settings, c *library.Context, environment string) (b briefing, layers []Layer, err error) {
	b.gathered = c
	if err := b.equip(ctx, m.registry, set); err != nil {
		return b, nil, err
	}
	learned, err := m.Harness.Visible(ctx, viewpoint(id, set))
	if err != nil {
		return b, nil, err
	}
	var python string
	if b.codeOnly {
		python = describeFunctions(b.functions(set.Grants.Tools))
	}
	var skills, memory string
	if slices.Contains(set.Grants.Tools, skillTool) {
		skills = project.SkillIndex(c.Skills)
	}
	if slices.Contains(set.Grants.Tools, "memory_read") {
		memory = c.Memory
	}
	var texts []string
	for _, layer := range []Layer{
		{Name: "system", Text: paragraphs(set.Prompt, section("Environment", environment), section("Python", python), section("Skills", skills))},
		{Name: "project", Text: section("Project instructions", c.Project)},
		{Name: "specs", Text: section("Specifications", c.Specs)},
		{Name: "role", Text: section("Your role", c.Role)},
		{Name: "tasks", Text: paragraphs(section("What you have learned", harness.Overview(learned)), section("Memory", memory), section("Tasks", c.Tasks))},
	} {
		layer.Tokens = compact.Text(layer.Text)
		layers, texts = append(layers, layer), append(texts, layer.Text)
	}
	b.interned = unique.Make(paragraphs(texts...))
	b.system = b.interned.Value()
	return b, layers, nil
}

// offered returns the tools that go into a request.
func (b *briefing) offered(granted []string) []model.Tool {
	return slices.DeleteFunc(b.described(granted), func(t model.Tool) bool {
		return b.codeOnly && t.Name != pythonTool && t.Name != transcript.FinishTool
	})
}

// described returns the descriptions of the tools that are granted.
func (b *briefing) described(granted []string) []model.Tool {
	tools := make([]model.Tool, 0, min(len(granted), len(b.tools)))
	for _, t := range b.tools {
		if slices.Contains(granted, t.Name) && !slices.Contains(b.useless, t.Name) {
			tools = append(tools, t.Tool)
		}
	}
	return tools
}

func section(title, text string) string {
	if strings.TrimSpace(text) == "" {
		return ""
	}
	return paragraphs("# "+title, text)
}

func paragraphs(texts ...string) string {
	var kept []string
	for _, text := range texts {
		if text = strings.TrimSpace(text); text != "" {
			kept = append(kept, text)
		}
	}
	return strings.Join(kept, "\n\n")
}

// briefed runs work that needs the run's briefing.
func (r *run) briefed(ctx context.Context, work func() error) error {
	files := r.box.Plan
	if err := r.host.read(func() { files.From = r.host.state.Files.Root }); err != nil {
		return err
	}
	// Another session that works on the same files may have staged that checkpoint, which is readable once it is committed.
	if r.host.borrowers.Load() > 0 {
		if err := r.host.actor.Do(func(*actor.Tx) error { return nil }); err != nil {
			return err
		}
	}
	gathered, err := r.s.gather(ctx, r.settings, files)
	if err != nil {
		return err
	}
	defer gathered.Close()
	if r.briefing, _, err = r.s.brief(ctx, r.s.actor.ID(), r.settings, gathered, r.box.Describe(r.settings.Dir)); err != nil {
		return err
	}
	return work()
}

// filesOf returns the plan of the box that a session works in, which may be another session's.
func (m *Manager) filesOf(ctx context.Context, id string, set transcript.Settings) (plan fleet.Plan, err error) {
	id = cmp.Or(set.Host, id)
	err = m.view(ctx, id, func(s *transcript.State, _ journal.Actor) error {
		plan = m.plan(ctx, id, s)
		return nil
	})
	return plan, err
}

// Context is what a session's model would see in its next request.
type Context struct {
	Layers []Layer `json:"layers"`
}

// Context shows the five layers of a session's system prompt, its tools and its conversation.
func (m *Manager) Context(ctx context.Context, id string) (*Context, error) {
	var set transcript.Settings
	var messages []*model.Message
	if err := m.view(ctx, id, func(s *transcript.State, _ journal.Actor) error {
		set, messages = s.Effective(), s.Messages
		return nil
	}); err != nil {
		return nil, err
	}
	files, err := m.filesOf(ctx, id, set)
	if err != nil {
		return nil, err
	}
	gathered, err := m.gather(ctx, set, files)
	if err != nil {
		return nil, err
	}
	defer gathered.Close()
	b, layers, err := m.brief(ctx, id, set, gathered, m.Fleet.Box(files).Describe(set.Dir))
	if err != nil {
		return nil, err
	}
	served, guide := b.offerMCP(ctx, m.servers(ctx, id, &set, set.Grants))
	last := &layers[len(layers)-1]
	last.Text, last.Tokens = last.Text+guide, last.Tokens+compact.Text(guide)
	tools := append(b.offered(append(slices.Clip(set.Grants.Tools), transcript.FinishTool)), served...)
	var described []string
	for _, t := range tools {
		described = append(described, t.Name+": "+t.Description)
	}
	return &Context{append(layers,
		Layer{"tools", compact.Tools(tools), paragraphs(described...)},
		Layer{"messages", compact.Messages(messages), compact.Render(messages)},
	)}, nil
}
