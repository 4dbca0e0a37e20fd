package session_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"flint.example/flint/internal/auth"
	"flint.example/flint/internal/model"
	"flint.example/flint/internal/model/modeltest"
	"flint.example/flint/internal/problem"
	"flint.example/flint/internal/session"
	"flint.example/flint/internal/session/transcript"
	"flint.example/flint/internal/workspace"
)

func files(pairs ...string) fstest.MapFS {
	fsys := fstest.MapFS{}
	for pair := range slices.Chunk(pairs, 2) {
		fsys[pair[0]] = &fstest.MapFile{Data: []byte(pair[1]), Mode: 0o755}
	}
	return fsys
}

func (u *user) ask(m session.Message) *transcript.Result {
	u.t.Helper()
	return u.wait(must(u.Send(u.Ctx, u.id, m, ""))(u.t))
}

func finish(arguments string) turn {
	return calls(modeltest.Call{Name: "finish", Arguments: arguments})
}

func TestTypedResults(t *testing.T) {
	const severity = `{"type":"object","required":["severity"],"properties":{"severity":{"enum":["low","high"]}}}`
	wrong, words := finish(`{"severity":"dire"}`), turn{Text: "It is bad."}
	for name, c := range map[string]struct {
		schema   string
		turns    []turn
		want     string
		requests int
	}{
		"at once":        {severity, []turn{finish(`{"severity":"low"}`)}, `{"severity":"low"}`, 1},
		"after an error": {severity, []turn{wrong, words, finish(`{"severity":"high"}`)}, `{"severity":"high"}`, 3},
		"as text":        {severity, []turn{{Text: "```json\n{\"severity\":\"low\"}\n```"}}, `{"severity":"low"}`, 1},
		"not an object":  {`{"type":"integer"}`, []turn{finish(`{"result":12345678901234567890}`)}, `12345678901234567890`, 1},
		"never right":    {severity, []turn{wrong}, "", 4},
		"never called":   {severity, []turn{words}, "", 4},
	} {
		t.Run(name, func(t *testing.T) {
			var m recorder
			u := start(t, config{Script: m.turns(c.turns...)}, session.NewOptions{})
			r := u.ask(session.Message{Text: "go", Manner: transcript.Manner{Result: json.RawMessage(c.schema)}})
			if c.want == "" {
				u.ends(r, transcript.Failed, "invalid-result")
			}
			if r.Typed() != (c.want != "") || r.Typed() && string(r.Data) != c.want || len(m.all()) != c.requests {
				t.Fatalf("data %s after %d requests: %+v", r.Data, len(m.all()), r.Error)
			}
			if name == "after an error" {
				contains(t, m.last(), "dire", "Call the `finish` tool")
				u.say("plain")
				if last := m.all()[3]; slices.ContainsFunc(last.Tools, func(t model.Tool) bool { return t.Name == "finish" }) {
					t.Error("the schema outlived its turn")
				}
			}
		})
	}
}

func TestRolePrecedence(t *testing.T) {
	var m recorder
	u := start(t, config{Script: m.turns(turn{Text: "ok"}), Project: files(
		".flint/agents/a.md", "---\nrole: harness\n---\nAgent.", ".flint/roles/harness.md", "HARNESS ROLE",
		".flint/roles/session.md", "SESSION ROLE", ".flint/roles/call.md", "---\nmodel: test/unpriced\n---\nCALL ROLE",
	)}, session.NewOptions{Agent: "a"})
	u.say("one")
	must(u.Configure(u.Ctx, u.id, session.Options{Manner: transcript.Manner{Role: "session"}}))(t)
	u.say("two")
	if r := u.ask(session.Message{Text: "three", Manner: transcript.Manner{Role: "call"}}); r.CostUSD != nil {
		t.Error("the role's model was not used")
	}
	u.say("four")
	for i, want := range []string{"HARNESS ROLE", "SESSION ROLE", "CALL ROLE", "SESSION ROLE"} {
		if req := m.all()[i]; strings.Count(req.System+spell(&req), " ROLE") != 1 || !strings.Contains(req.System, want) {
			t.Errorf("request %d is not under %s alone:\n%s", i, want, req.System)
		}
	}
}

func TestContextHasFiveLayersInOrder(t *testing.T) {
	var m recorder
	u := start(t, config{Script: m.turns(turn{Text: "ok"}), Project: files(
		".flint/agents/a.md", "---\nrole: r\n---\nL-system", "CONTEXT.md", "L-project", ".flint/roles/r.md", "L-role",
	)}, session.NewOptions{Agent: "a"})
	store := u.Library.Workspaces
	check(t, store.Documents().Put(u.Ctx, "specs/a.md", strings.NewReader("L-specs")))
	must(store.WriteTasks(u.Ctx, []workspace.TaskEdit{{Title: new("L-tasks")}}, ""))(t)
	u.say("L-messages")

	system, at := m.all()[0].System, 0
	for _, layer := range must(u.Context(u.Ctx, u.id))(t).Layers {
		if layer.Name == "tools" {
			continue
		}
		if contains(t, layer.Text, "L-"+layer.Name); layer.Name != "messages" {
			if i := strings.Index(system, layer.Text); i < at || layer.Tokens == 0 {
				t.Errorf("layer %s is at %d, with %d tokens, in:\n%s", layer.Name, i, layer.Tokens, system)
			} else {
				at = i
			}
		}
	}
}

func skill(name string) turn {
	return calls(modeltest.Call{Name: "skill", Arguments: `{"name":"` + name + `","arguments":"Ann"}`})
}

func TestSkillsLoadOnDemand(t *testing.T) {
	var m recorder
	project := files(
		".flint/agents/picky.md", "---\ntools: [bash]\nskills: [greet, shared]\n---\nPicky.",
		".agents/skills/greet/SKILL.md", "---\ndescription: Greets: people\n---\nSay hello to $ARGUMENTS.",
		".agents/skills/greet/scripts/run.sh", "echo bundled", ".agents/skills/other/SKILL.md", "OTHER BODY", "notes/plan.md", "Plan for {{who}}.",
	)
	u := start(t, config{Project: project, Script: m.turns(
		calls(skill("greet").Calls[0], skill("other").Calls[0], skill("notes/plan.md").Calls[0], skill("shared").Calls[0]),
		calls(bash("/tmp/*/scripts/run.sh")), turn{Text: "ok"},
	)}, session.NewOptions{Agent: "picky"})
	check(t, u.Library.Workspaces.SharedContext().Put(u.Ctx, "skills/shared/SKILL.md", strings.NewReader("---\ndescription: d\n---\nSHARED BODY")))
	u.expect("go", "ok")
	if system := m.all()[0].System; !strings.Contains(system, "Greets: people") || strings.Contains(system, "hello") || strings.Contains(system, "OTHER") {
		t.Errorf("the system prompt is:\n%s", system)
	}
	contains(t, m.last(), "Say hello to Ann.", "result bundled", `no skill "other"`, `no skill "notes/plan.md"`, "SHARED BODY")

	u.ask(session.Message{Skill: &session.SkillCall{Name: "notes/plan.md", Arguments: `{"who":"Bob"}`}})
	contains(t, m.last(), "Plan for Bob.")
	_, err := u.Send(u.Ctx, u.id, session.Message{Skill: &session.SkillCall{Name: "missing"}}, "")
	refused(t, err, problem.Invalid, "no skill")
}

func TestEachTurnHasTheSharedSkillsOfItsTime(t *testing.T) {
	var m recorder
	round := []turn{skill("shared"), {Text: "ok"}}
	u := start(t, config{Script: m.turns(slices.Repeat(round, 3)...)}, session.NewOptions{})
	for _, version := range []string{"first", "", "second"} {
		if version != "" {
			text := "---\ndescription: The " + version + " summary\n---\nThe " + version + " body"
			check(t, u.Library.Workspaces.SharedContext().Put(u.Ctx, "skills/shared/SKILL.md", strings.NewReader(text)))
		}
		u.expect("go", "ok")
	}
	contains(t, m.all()[2].System, "The first summary")
	contains(t, m.all()[4].System, "The second summary")
	if first, second := strings.Count(m.last(), "The first body"), strings.Count(m.last(), "The second body"); first != 2 || second != 1 {
		t.Errorf("the model was shown the first body %d times and the second %d", first, second)
	}
}

func TestSkillCannotPassOffASecret(t *testing.T) {
	o := onFolder(t, "virtual")
	check(t, os.CopyFS(o.Folder, files(".env", "SECRET=hunter2", ".gitignore", ".env", ".agents/skills/good/SKILL.md", "GOOD BODY")))
	check(t, os.Mkdir(filepath.Join(o.Folder, ".agents/skills/bad"), 0o755))
	check(t, os.Symlink("../../../.env", filepath.Join(o.Folder, ".agents/skills/bad/SKILL.md")))
	var m recorder
	u := start(t, config{Local: true, Script: m.turns(skill("good"), skill("bad"), skill(".agents/skills/bad/SKILL.md"), skill(".env"), turn{Text: "ok"})}, o)
	u.expect("go", "ok")
	if contains(t, m.last(), "GOOD BODY"); strings.Contains(m.all()[0].System+m.last(), "hunter2") {
		t.Error("the secret reached the model")
	}
}

func TestASecretThatComesBetweenTurnsIsHidden(t *testing.T) {
	for _, driver := range []string{"virtual", "native"} {
		t.Run(driver, func(t *testing.T) {
			o := onFolder(t, driver)
			check(t, os.CopyFS(o.Folder, files(".gitignore", ".env*")))
			var m recorder
			read := calls(bash("cat .env*; echo read"))
			u := start(t, config{Local: true, Script: m.turns(turn{Text: "ok"}, read, turn{Text: "ok"}, read, turn{Text: "ok"})}, o)
			u.expect("go", "ok")
			for _, name := range []string{".env", ".env.local"} {
				check(t, os.WriteFile(filepath.Join(o.Folder, name), []byte("SECRET=hunter2"), 0o644))
				u.expect("go", "ok")
			}
			if contains(t, m.last(), "read", "restarted to hide"); strings.Contains(m.last(), "hunter2") {
				t.Error("a secret reached the model")
			}
		})
	}
}

func TestSessionsStartFromTheWorkspacesFiles(t *testing.T) {
	served(t, func(t *testing.T, u *user, _ *recorder) {
		u.expect("echo kept > f; echo ok", "ok")
		check(t, u.Keep(u.Ctx, u.id))
		next := &user{u.Runtime, t, must(u.Create(u.Ctx, session.NewOptions{Sandbox: u.info().Sandbox}, ""))(t).ID}
		next.expect("cat f; echo changed > f", "kept")
		u.expect("cat f", "kept")
	})
}

func TestToolsBeyondASessionNeedTheirRoutesPermissions(t *testing.T) {
	u := start(t, config{Script: direct}, session.NewOptions{})
	reader := auth.With(u.Ctx, auth.Principal{User: "bob", Workspace: "default", Permissions: []auth.Permission{auth.WriteSessions, auth.ReadWorkspaces}})
	must(u.Create(reader, with(session.Options{Tools: []string{"docs_read", "find_files", "harness_upsert"}}), ""))(t)
	for _, name := range []string{"docs", "memory_write", "agents_list", "harness_share"} {
		_, err := u.Create(reader, with(session.Options{Tools: []string{name}}), "")
		refused(t, err, problem.Forbidden, "lacks the permission")
	}
}
