package project

import (
	"bytes"
	"cmp"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"flint.example/flint/internal/ignore"
	"flint.example/flint/internal/vfs"
)

// maxFolderReaders bounds the folders that are listed side by side.
const maxFolderReaders = 8

// SecretFiles returns the .env* files in and below dir that git's ignore rules name, as sorted
// absolute paths without links. For a link it returns the target. It enters no ignored folder, and
// leaves out a template, such as .env.example, that git tracks.
func SecretFiles(dir string) []string {
	dir, err := realPath(dir)
	if err != nil {
		return nil
	}
	s := &secretSearch{slots: make(chan struct{}, maxFolderReaders)}
	rules := ignore.New(filepath.ToSlash(dir), ignore.FromFS(vfs.Host())).WithGlobal(globalIgnoreRules())
	s.visit(dir, listFolder(dir), rules)
	s.readers.Wait()
	slices.Sort(s.found)
	return slices.Compact(s.found)
}

type secretSearch struct {
	readers sync.WaitGroup
	slots   chan struct{}

	mu    sync.Mutex
	found []string // guarded by mu
}

func (s *secretSearch) visit(dir string, entries []fs.DirEntry, rules *ignore.Matcher) {
	for _, entry := range entries {
		name := entry.Name()
		switch {
		case entry.IsDir() && name != ".git" && !rules.Ignored(name, true):
			select {
			case s.slots <- struct{}{}:
				s.readers.Go(func() {
					s.enter(dir, name, rules)
					<-s.slots
				})
			default:
				s.enter(dir, name, rules)
			}
		case strings.HasPrefix(name, ".env") && (rules.Excluded() || rules.Ignored(name, false)):
			if name = filepath.Join(dir, name); !entry.Type().IsRegular() || !isTrackedTemplate(name) {
				s.add(name)
			}
		}
	}
}

func (s *secretSearch) enter(parent, name string, rules *ignore.Matcher) {
	dir := filepath.Join(parent, name)
	entries := listFolder(dir)
	s.visit(dir, entries, rules.Enter(name, func(held string) bool {
		return slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == held })
	}))
}

// isTrackedTemplate reads git's index itself, since running git would obey the folder's settings. A
// template that it misses, as in an index with compressed names, stays hidden.
func isTrackedTemplate(name string) bool {
	if !slices.Contains([]string{".example", ".sample", ".template", ".dist"}, strings.ToLower(filepath.Ext(name))) {
		return false
	}
	for top := filepath.Dir(name); ; top = filepath.Dir(top) {
		gitDir := filepath.Join(top, ".git")
		if _, err := os.Stat(gitDir); err != nil {
			if top == filepath.Dir(top) {
				return false
			}
			continue
		}
		pointer, _ := os.ReadFile(gitDir)
		if linked, ok := strings.CutPrefix(strings.TrimSpace(string(pointer)), "gitdir: "); ok {
			if gitDir = linked; !filepath.IsAbs(linked) {
				gitDir = filepath.Join(top, linked)
			}
		}
		index, _ := os.ReadFile(filepath.Join(gitDir, "index"))
		tracked, _ := filepath.Rel(top, name)
		// An entry's path follows its length and ends with a NUL.
		return bytes.Contains(index, slices.Concat([]byte{byte(len(tracked))}, []byte(filepath.ToSlash(tracked)), []byte{0}))
	}
}

// add leaves out a folder, such as a virtualenv named .env. Secret managers serve one as a FIFO.
func (s *secretSearch) add(name string) {
	target, err := filepath.EvalSymlinks(name)
	if err != nil {
		return
	}
	if info, err := os.Stat(target); err == nil && info.Mode()&(fs.ModeDir|fs.ModeDevice) == 0 {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.found = append(s.found, target)
	}
}

// listFolder gives nothing for a folder that the user cannot list, and so neither can the sandbox.
func listFolder(dir string) []fs.DirEntry {
	entries, _ := os.ReadDir(dir)
	return entries
}

// globalIgnoreRules returns the user's own ignore file, where many people name .env once for all
// their repositories. It does not follow the includes of git's settings.
func globalIgnoreRules() []byte {
	home, err := os.UserHomeDir()
	if err != nil {
		return nil
	}
	gitDir := filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(home, ".config")), "git")
	name := filepath.Join(gitDir, "ignore")
	for _, settings := range []string{filepath.Join(gitDir, "config"), filepath.Join(home, ".gitconfig")} {
		text, _ := os.ReadFile(settings)
		for line := range strings.Lines(string(text)) {
			if key, value, _ := strings.Cut(line, "="); strings.EqualFold(strings.TrimSpace(key), "excludesFile") {
				name = strings.Trim(value, "\" \t\r\n")
			}
		}
	}
	if below, ok := strings.CutPrefix(name, "~/"); ok {
		name = filepath.Join(home, below)
	}
	file, err := os.Open(name)
	if err != nil {
		return nil
	}
	defer file.Close()
	rules, _ := io.ReadAll(io.LimitReader(file, ignore.MaxFileBytes))
	return rules
}
