package project

import (
	"embed"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"flint.example/flint/internal/gate"
	"flint.example/flint/internal/problem"
	"flint.example/flint/internal/project/formula"
	"flint.example/flint/internal/schema"
)

// Machine is a factory's workflow: states, and what leads from one to another.
type Machine struct {
	Slug, Description string
	// File is where it comes from, and Source its text.
	File, Source string
	// Lines has the line of each key that is set, such as "states.plan.agent".
	Lines map[string]int

	Input                 *schema.Schema
	Model, Sandbox        string
	Network, Env, Secrets []string
	Budget                gate.Budget
	MaxParallel           int
	// States has each state after those that lead to it, apart from the way back of a loop.
	States []*State
	// Outputs is nil for the results of all states.
	Outputs *Value

	byName map[string]*State
}

// The policies for a state that has failed.
const (
	FailFast = "fail-fast"
	Continue = "continue"
	Escalate = "escalate"
)

// State is one state of a machine. Exactly one of Prompt, Run, Ask and Merge is set.
type State struct {
	Name string
	// Prompt is for an agent, Run is a command, Ask a question to a person, and Merge names a fork
	// whose changes come to the run's files.
	Prompt, Run, Ask *formula.Template
	Merge            *formula.Expr

	Agent, Role, Model string
	Tools              []string
	// With is the payload of an agent, or the standard input of a command.
	With          *Value
	Input, Output *schema.Schema
	// Fork is true for a copy of the run's files, or names the fork to make a copy of.
	Fork *formula.Expr

	Start   bool
	Needs   []string
	Next    []Transition
	When    *formula.Expr
	Foreach *Value

	// MaxEntries and MaxParallel are zero for no bound of its own.
	MaxEntries, MaxParallel, Retries int
	OnFailure                        string
	Budget                           gate.Budget
	Repeatable                       bool

	// Judged reports that the machine reads the command's exit code, so that no code is a failure.
	Judged bool
	// After names the states that lead here, other than by the way back of a loop.
	After []string
}

// Transition fires when its state settles, if its guard is nil or holds.
type Transition struct {
	To   string
	When *formula.Expr
}

// Value is an expression, or an object or a list of values.
type Value struct {
	Expr    *formula.Expr
	Members map[string]*Value
	Items   []*Value
}

// JSON evaluates the value. The results of its expressions are bounded together.
func (v *Value) JSON(env formula.Env) (json.RawMessage, error) {
	return v.json(env, new(formula.MaxJSON))
}

func (v *Value) json(env formula.Env, room *int) (_ json.RawMessage, err error) {
	if v.Expr != nil {
		raw, err := v.Expr.JSON(env)
		if *room -= len(raw); *room < 0 {
			return nil, formula.ErrTooLarge
		}
		return raw, err
	}
	members, items := map[string]json.RawMessage{}, make([]json.RawMessage, len(v.Items))
	for _, name := range slices.Sorted(maps.Keys(v.Members)) {
		if members[name], err = v.Members[name].json(env, room); err != nil {
			return nil, err
		}
	}
	for i, item := range v.Items {
		if items[i], err = item.json(env, room); err != nil {
			return nil, err
		}
	}
	if v.Members != nil {
		return formula.Encode(members)
	}
	return formula.Encode(items)
}

// Variable returns the name by which expressions know a state.
func Variable(state string) string { return strings.ReplaceAll(state, "-", "_") }

// State returns the state with a name, or nil.
func (m *Machine) State(name string) *State { return m.byName[name] }

// At returns the place of a key as "file:line", for a message about its value.
func (m *Machine) At(key string) string {
	for m.Lines[key] == 0 && strings.Contains(key, ".") {
		key = key[:strings.LastIndex(key, ".")]
	}
	return place(m.File, m.Lines[key])
}

// ParseMachine reads a machine. Its error lists every mistake with its place in the file.
func ParseMachine(slug, file string, text []byte) (*Machine, error) {
	if err := checkName(slug); err != nil {
		return nil, problem.New(problem.Invalid, "%.64q cannot name a machine: %w", slug, err)
	}
	decoded, err := decodeSource(file, text)
	if err != nil {
		return nil, err
	}
	var found mistakes
	m := parseMachine(strings.ToLower(slug), file, decoded, &found)
	if err := found.err(); err != nil {
		return nil, err
	}
	return m, nil
}

//go:embed machines
var machineFiles embed.FS

var builtinMachines = sync.OnceValue(func() map[string]*Machine {
	machines := map[string]*Machine{}
	entries, _ := machineFiles.ReadDir("machines") // They are part of the program.
	for _, entry := range entries {
		text, _ := fs.ReadFile(machineFiles, "machines/"+entry.Name())
		m, err := ParseMachine(stem(entry.Name()), entry.Name(), text)
		if err != nil {
			panic(err)
		}
		machines[m.Slug] = m
	}
	return machines
})

// Machine returns the project's machine with a slug in any letter case, or else a built-in one, or nil.
func (p *Project) Machine(slug string) *Machine {
	if m := p.machines[strings.ToLower(slug)]; m != nil {
		return m
	}
	return builtinMachines()[strings.ToLower(slug)]
}

// Machines returns the machines, built-in ones included, sorted by slug.
func (p *Project) Machines() []*Machine {
	all := maps.Clone(builtinMachines())
	maps.Copy(all, p.machines)
	return sortedValues(all)
}

func (l *loader) loadMachines() {
	dir, entries, err := listSubdir(l.fsys, flintDir, "factories")
	if err == nil && len(entries) > maxDefinitions {
		err = fmt.Errorf("it has more than %d entries", maxDefinitions)
	}
	if err != nil {
		l.mistakes.add(dir, 0, "%s", reason(err))
		return
	}
	l.machines = map[string]*Machine{}
	for _, entry := range entries {
		name, file := strings.ToLower(entry.Name()), path.Join(dir, entry.Name())
		switch slug := stem(name); {
		case name[0] == '.' || isMarkdown(name):
		case path.Ext(name) != ".yaml" && path.Ext(name) != ".yml":
			l.note("%s was skipped: its name must end in .yaml", file)
		case checkName(slug) != nil:
			l.mistakes.add(file, 0, "rename it: %v", checkName(slug))
		case l.machines[slug] != nil:
			l.mistakes.add(file, 0, "%s has the same name", l.machines[slug].File)
		default:
			if text, err := l.read(file); err != nil {
				l.mistakes.add(file, 0, "%s", reason(err))
			} else {
				l.machines[slug] = parseMachine(slug, file, text, &l.mistakes)
			}
		}
	}
	// An unknown agent is only noted, since a workspace may have it.
	for _, m := range sortedValues(l.machines) {
		for _, s := range m.States {
			if _, err := l.Agent(s.Agent); err != nil {
				l.note("%s: the project has no agent %.64q", m.At("states."+s.Name+".agent"), s.Agent)
			}
		}
	}
}
