// Package scaffold owns what Flint writes into a project: its first files, and the connectors of
// the catalog. It overwrites nothing of the user's unless it is told to.
package scaffold

import (
	"bytes"
	"embed"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"flint.example/flint/internal/ignore"
	"flint.example/flint/internal/problem"
	"flint.example/flint/internal/project"
)

//go:embed catalog.yaml driver.md skills start
var content embed.FS

// change is the new content of a file, named from the project's root.
type change struct {
	name    string
	content []byte
}

// Init starts a project in dir, and returns the files that it has written. A project that has an
// agent gets no other.
func Init(dir string) (written []string, err error) {
	var changes []change
	add := func(name, source string) {
		text, _ := content.ReadFile(source) // It is embedded.
		changes = append(changes, change{name, text})
	}
	if name, _, err := readSettings(dir); errors.Is(err, fs.ErrNotExist) {
		add(name, "start/flint.yaml")
	}
	if agents, _ := os.ReadDir(filepath.Join(dir, ".flint", "agents")); !slices.ContainsFunc(agents, func(e fs.DirEntry) bool { return e.Name()[0] != '.' }) {
		add(".flint/agents/summarize.md", "start/summarize.md")
	}
	rules, err := readToEdit(filepath.Join(dir, ".gitignore"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, problem.New(problem.Invalid, "cannot start a project in %s: %w", dir, err)
	}
	if more := ignoring(rules); len(more) > len(rules) {
		changes = append(changes, change{".gitignore", more})
	}
	return apply(dir, changes)
}

// maxEdited bounds a file of the user's that is added to.
const maxEdited = ignore.MaxFileBytes

func readToEdit(name string) ([]byte, error) {
	if info, err := os.Stat(name); err == nil && info.Size() > maxEdited {
		return nil, problem.New(problem.Invalid, "%s is larger than %d MiB", name, maxEdited>>20)
	}
	return os.ReadFile(name)
}

// ignoring adds the rules that keep keys and builds out of git, as far as they are missing.
func ignoring(rules []byte) []byte {
	present := ignore.New("/", func(name string) ([]byte, error) {
		if name != "/.gitignore" {
			return nil, fs.ErrNotExist
		}
		return rules, nil
	})
	var more string
	if !present.Ignored(".env", false) {
		more += ".env\n"
	}
	if !present.Ignored("dist", true) && rules == nil {
		more += "/dist/\n"
	}
	return appendLines(rules, []byte(more))
}

// appendLines keeps to the line endings of a text.
func appendLines(text, more []byte) []byte {
	if len(more) > 0 && len(text) > 0 && !bytes.HasSuffix(text, []byte("\n")) {
		more = append([]byte("\n"), more...)
	}
	return slices.Concat(text, endingsOf(text, more))
}

func endingsOf(model, text []byte) []byte {
	if bytes.Contains(model, []byte("\r\n")) {
		return bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n"))
	}
	return text
}

// readSettings returns the settings file that has the last word, or the usual name and fs.ErrNotExist.
func readSettings(dir string) (name string, text []byte, err error) {
	for _, name = range slices.Backward(project.SettingsFiles()) {
		if text, err = readToEdit(filepath.Join(dir, name)); !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	return name, text, err
}

// apply returns an empty list, and not nil, if there is nothing to do.
func apply(dir string, changes []change) ([]string, error) {
	written := []string{}
	for _, c := range changes {
		name, mode := filepath.Join(dir, c.name), fs.FileMode(0o644)
		if info, err := os.Stat(name); err == nil {
			mode = info.Mode().Perm()
		}
		if err := Replace(name, mode, func(w io.Writer) error {
			_, err := w.Write(c.content)
			return err
		}); err != nil {
			return append([]string(nil), written...), err
		}
		written = append(written, name)
	}
	return written, nil
}

// Replace makes or replaces a file, with its folders, and follows a link. If it fails, the old
// content stays.
func Replace(name string, mode fs.FileMode, write func(io.Writer) error) error {
	if target, err := filepath.EvalSymlinks(name); err == nil {
		name = target
	}
	if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return err
	}
	draft, err := os.CreateTemp(filepath.Dir(name), ".flint-*")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	defer draft.Close()
	if err := write(draft); err != nil {
		return err
	}
	if err := errors.Join(draft.Chmod(mode), draft.Sync(), draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), name)
}
