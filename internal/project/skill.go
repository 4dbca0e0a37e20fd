package project

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"flint.example/flint/internal/problem"
)

const (
	skillName = "SKILL.md"
	maxSkills = 5000
	// maxDescriptionRunes is the bound of the Agent Skills specification.
	maxDescriptionRunes = 1024
	// usualHeadBytes is enough for the front matter of most skills.
	usualHeadBytes = 1536
	// maxIndexBytes bounds the list of skills in a system prompt.
	maxIndexBytes = 16 << 10
)

// Skill is the front matter of a skill. Its body stays in its file until it is rendered.
type Skill struct {
	Name, Description string
	// Dir and File are the skill's folder and its Markdown file, as names in its fs.FS.
	Dir, File string
	// Manual is set by disable-model-invocation: the skill is not offered to the model.
	Manual bool

	fsys fs.FS
}

// In returns the skill as it is in another file system with the same content.
func (s Skill) In(fsys fs.FS) *Skill {
	s.fsys = fsys
	return &s
}

// FindSkills returns the skills in .agents/skills, sorted by name. The notes say which were
// skipped, and why.
func FindSkills(fsys fs.FS) (skills []*Skill, notes []string) {
	skip := func(name, why string) { notes = append(notes, oneLine(name+" was skipped: "+why)) }
	dir, entries, err := listSubdir(fsys, ".agents", "skills")
	if err != nil {
		skip(dir, reason(err))
	}
	if len(entries) > maxSkills {
		skip(path.Join(dir, entries[maxSkills].Name()), fmt.Sprintf("a project may have %d skills, so all after it were too", maxSkills))
		entries = entries[:maxSkills]
	}
	byName := map[string]*Skill{}
	for _, entry := range entries {
		folder := path.Join(dir, entry.Name())
		if entry.Name()[0] == '.' || strings.EqualFold(entry.Name(), readmeName) {
			continue
		}
		if entry.Type().IsRegular() {
			if isMarkdown(folder) {
				skip(folder, "a skill is a folder with a "+skillName)
			}
			continue
		}
		skill := &Skill{Dir: folder, File: folder, fsys: fsys}
		if err := skill.readFolder(entry.IsDir()); err != nil {
			skip(skill.File, reason(err))
			continue
		}
		// Of two with one name, the one whose folder has that name wins.
		if loser := byName[skill.Name]; loser != nil {
			if !strings.EqualFold(entry.Name(), skill.Name) {
				skill, loser = loser, skill
			}
			skip(loser.File, skill.File+" has the same name")
		}
		byName[skill.Name] = skill
	}
	return sortedValues(byName), notes
}

// SkillAt returns the skill at a path: a folder with a SKILL.md, or any Markdown file.
func SkillAt(fsys fs.FS, name string) (*Skill, error) {
	skill := &Skill{fsys: fsys}
	if err := skill.readPath(name); err != nil {
		return nil, problem.New(problem.Invalid, "%.200q is not a skill: %s", name, reason(err))
	}
	return skill, nil
}

func (s *Skill) readPath(name string) error {
	name, err := inProject(".", name)
	if err != nil {
		return err
	}
	_, info, err := follow(s.fsys, name)
	switch {
	case err != nil:
		return err
	case leadsToSecret(s.fsys, name):
		return errSecret
	case info.IsDir():
		s.Dir = name
		return s.readFolder(false)
	case !isMarkdown(name):
		return errors.New("it is neither a folder nor a .md file")
	}
	s.Dir, s.File = path.Dir(name), name
	return s.describe(readText(s.fsys, name))
}

// readFolder saves listing the folder and following links in the usual case, which has none.
func (s *Skill) readFolder(isRealFolder bool) error {
	if usual := path.Join(s.Dir, skillName); isRealFolder {
		if file, err := openPlain(s.fsys, usual); err == nil {
			s.File = usual
			return s.describe(readHead(s.fsys, usual, file))
		}
	}
	entries, err := listDir(s.fsys, s.Dir)
	if err != nil {
		return err
	}
	entry := findEntry(entries, skillName)
	if entry == nil {
		return errors.New("it has no " + skillName)
	}
	s.File = path.Join(s.Dir, entry.Name())
	return s.describe(readText(s.fsys, s.File))
}

// readHead reads at least the front matter of a file and the first line of its body.
func readHead(fsys fs.FS, name string, file fs.File) (string, error) {
	text, size, err := readOpen(file, usualHeadBytes)
	if size <= usualHeadBytes || size <= maxFileBytes && strings.Contains(splitDocument(text).body, "\n") {
		return text, err
	}
	return readWhole(fsys, name)
}

func (s *Skill) ownsFolder() bool { return strings.EqualFold(path.Base(s.File), skillName) }

// describe fills in the skill from its text. A name and a description that are missing or unfit
// come from its path and its first line.
func (s *Skill) describe(text string, err error) error {
	if err != nil {
		return err
	}
	d := splitDocument(text)
	if d.unclosed > 0 {
		return fmt.Errorf("the front matter that starts on line %d has no closing line of ---", d.unclosed)
	}
	keys := skillKeys(d.front)
	fallback := stem(s.File)
	if s.ownsFolder() && s.Dir != "." {
		fallback = path.Base(s.Dir)
	}
	if s.Name = strings.ToLower(keys["name"]); checkName(s.Name) != nil {
		s.Name = strings.ToLower(strings.Join(strings.Fields(fallback), "-"))
	}
	if err := checkName(s.Name); err != nil {
		return err
	}
	firstLine, _, _ := strings.Cut(d.body, "\n")
	description := oneLine(cmp.Or(keys["description"], strings.TrimLeft(firstLine, "# ")))
	if description == "" && d.body == "" {
		return errors.New("it is empty")
	}
	// The copies let go of the file's text.
	s.Name, s.Description = strings.Clone(s.Name), fmt.Sprintf("%.*s", maxDescriptionRunes, description)
	s.Manual, _ = parseBool(keys["disablemodelinvocation"])
	return nil
}

// skillKeys reads the keys that Flint uses, each by itself. Skills are written for many programs,
// and a line that is not YAML must cost neither the skill nor its other keys.
func skillKeys(front string) map[string]string {
	keys := map[string]string{}
	if strings.HasPrefix(strings.TrimSpace(front), "{") {
		var flow map[string]any
		if yaml.Unmarshal([]byte(front), &flow) == nil {
			for key, value := range flow {
				keys[foldKey(key)] = fmt.Sprint(value)
			}
		}
		return keys
	}
	lines := strings.Split(strings.TrimLeft(front, "\n"), "\n")
	margin := indentation(lines[0])
	startsEntry := func(line string) bool {
		return indentation(line) <= margin && (strings.Contains(line, ":") || strings.HasPrefix(line, "#"))
	}
	for i, line := range lines {
		key, value, _ := strings.Cut(line, ":")
		key = foldKey(strings.Trim(key, "\"' \t"))
		if !startsEntry(line) || key != "name" && key != "description" && key != "disablemodelinvocation" {
			continue
		}
		more := lines[i+1:]
		if end := slices.IndexFunc(more, startsEntry); end >= 0 {
			more = more[:end]
		}
		if key != "description" {
			value, _, _ = strings.Cut(value, " #")
		}
		keys[key] = lenientValue(value, more)
	}
	return keys
}

func indentation(line string) int { return len(line) - len(strings.TrimLeft(line, " \t")) }

// lenientValue reads a value and the lines that continue it, as one line. What is not properly
// quoted is taken as it stands.
func lenientValue(first string, more []string) string {
	first = strings.TrimSpace(first)
	if header, _, _ := strings.Cut(first, " #"); header != "" && strings.Trim(header, "|>+-123456789 ") == "" {
		return oneLine(strings.Join(more, " "))
	}
	value := oneLine(first + " " + strings.Join(more, " "))
	var unquoted string
	if value != "" && (value[0] == '"' || value[0] == '\'') && yaml.Unmarshal([]byte("value: "+value), &struct{ Value *string }{&unquoted}) == nil {
		return unquoted
	}
	return value
}

// Files lists what is bundled with the skill, as it is now: its folder without the SKILL.md. A
// skill that is some other Markdown file has nothing bundled.
func (s *Skill) Files() (*Bundle, error) {
	if !s.ownsFolder() {
		return &Bundle{}, nil
	}
	bundle, err := newBundle(s.fsys, s.Dir)
	if err == nil {
		bundle.Names = slices.DeleteFunc(bundle.Names, func(name string) bool { return strings.EqualFold(name, skillName) })
	}
	return bundle, err
}

// SkillIndex lists skills for a system prompt, sorted by name and within a bound. If their
// descriptions do not all fit, the later skills have only their names, as far as those fit.
func SkillIndex(skills []*Skill) string {
	skills = slices.DeleteFunc(slices.Clone(skills), func(s *Skill) bool { return s.Manual })
	if len(skills) == 0 {
		return ""
	}
	slices.SortStableFunc(skills, func(a, b *Skill) int { return strings.Compare(a.Name, b.Name) })
	const nameLine, separator = len("- \n"), len(": ")
	// Names have first claim on the room.
	room, named := maxIndexBytes, 0
	for named < len(skills) && room >= len(skills[named].Name)+nameLine {
		room, named = room-len(skills[named].Name)-nameLine, named+1
	}
	var index strings.Builder
	index.WriteString("Skills are instructions for particular tasks. When one fits the task, load it with the `skill` tool before you start.\n")
	for _, skill := range skills[:named] {
		index.WriteString("\n- " + skill.Name)
		if room -= len(skill.Description) + separator; room >= 0 {
			index.WriteString(": " + skill.Description)
		}
	}
	if room < 0 || named < len(skills) {
		fmt.Fprintf(&index, "\n\nThere are %d skills, too many to describe here. To find more, call `skill` with a word or two in place of a name.", len(skills))
	}
	return index.String()
}

// MatchSkills returns the skills on offer whose name or description has every word of a query.
func MatchSkills(skills []*Skill, query string) []*Skill {
	words := strings.Fields(strings.ToLower(query))
	return slices.DeleteFunc(slices.Clone(skills), func(s *Skill) bool {
		text := s.Name + " " + strings.ToLower(s.Description)
		return s.Manual || slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) })
	})
}
