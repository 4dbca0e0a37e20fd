package ignore_test

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"flint.example/flint/internal/ignore"
	"flint.example/flint/internal/testenv"
)

func fromMap(files map[string]string) ignore.ReadFunc {
	return func(name string) ([]byte, error) {
		if text, ok := files[name]; ok {
			return []byte(text), nil
		}
		return nil, fs.ErrNotExist
	}
}

// ignored walks down to a path as a scanner would. A final slash marks a folder.
func ignored(m *ignore.Matcher, name string) bool {
	name, isDir := strings.CutSuffix(name, "/")
	if first, rest, deeper := strings.Cut(name, "/"); deeper {
		if isDir {
			rest += "/"
		}
		return m.Ignored(first, true) || ignored(m.Enter(first, nil), rest)
	}
	return m.Ignored(name, isDir)
}

func TestWhichFilesOfRulesApply(t *testing.T) {
	read := fromMap(map[string]string{
		"/.gitignore":                      "*.go\n",
		"/r/.git":                          "gitdir: /main/.git/worktrees/r\n",
		"/main/.git/worktrees/r/commondir": "../..\n",
		"/main/.git/info/exclude":          "*.tmp\n",
		"/r/.gitignore":                    "\ufeff*.log\r\n/a/gen/\r\n!keep.tmp\r\n!keep.swp",
		"/r/a/b/.gitignore":                "!*.log\n",
		"/r/a/own/.git":                    "gitdir: ../../x",
	})
	m := ignore.New("/r/a", read).WithGlobal([]byte("*.swp"))
	for name, want := range map[string]bool{
		"x.go": false, "x.log": true, "gen/": true, "gen": false, "b/gen/": false, "x.tmp": true,
		"keep.tmp": false, "b/x.log": false, "own/x.log": false, "own/x.swp": true, "keep.swp": false,
	} {
		if got := ignored(m, name); got != want {
			t.Errorf("%s: ignored is %v", name, got)
		}
	}
	if ignored(ignore.New("/plain", read), "x.go") {
		t.Error("outside a repository, a parent's rules apply")
	}
	if ignored(nil, "a/x.log") {
		t.Error("a nil matcher ignores a file")
	}
}

func TestManyStarsDoNotBacktrackForEver(t *testing.T) {
	rules := strings.Repeat("*a", 60) + "*b?\n" + strings.Repeat("**/a/", 30) + "b/*"
	m := ignore.New("/", fromMap(map[string]string{"/.gitignore": rules}))
	if ignored(m, strings.Repeat("a/", 100)+strings.Repeat("a", 250)) {
		t.Error("a path without b is ignored")
	}
}

func TestAHugeFileOfRulesCountsInPart(t *testing.T) {
	for name, rules := range map[string]string{
		"a long line":    strings.Repeat("*", 5000),
		"too many rules": strings.Repeat("a\n", 100_000) + "*",
		"a rule cut off": strings.Repeat("#", ignore.MaxFileBytes-len("first\n\n*")) + "\n*",
	} {
		m := ignore.New("/", fromMap(map[string]string{"/.gitignore": "first\n" + rules}))
		if !ignored(m, "first") || ignored(m, "other") {
			t.Errorf("with %s, the first rule gives %v and the last %v", name, ignored(m, "first"), ignored(m, "other"))
		}
	}
}

// TestAgreesWithGit gives each of many folders random rules at two levels over the same paths.
func TestAgreesWithGit(t *testing.T) {
	testenv.Program(t, "git")
	root := t.TempDir()
	git(t, root, "", "init", "-q")
	rng := rand.New(rand.NewPCG(1, 2))
	put(t, root, ".git/info/exclude", "1\n")
	var paths []string
	for i := range 300 {
		top := fmt.Sprintf("case%d/", i)
		put(t, root, top+".gitignore", randomRules(rng))
		put(t, root, top+"a/.gitignore", randomRules(rng))
		put(t, root, top+"a/b/a/.gitignore", "")
		for _, dir := range []string{"", "a/", "a/b/", "a/b/a/"} {
			paths = append(paths, top+dir)
			for _, name := range []string{"ab", "c", "a.c", "b.c", "1", "A", "#c", "!c", "c ", "]", "-", "*", "é", "[a"} {
				paths = append(paths, top+dir+name)
			}
		}
	}
	asked := strings.ReplaceAll(strings.Join(paths, "\x00")+"\x00", "/\x00", "\x00")
	byGit := strings.Split(git(t, root, asked, "check-ignore", "--no-index", "--stdin", "-z"), "\x00")
	slices.Sort(byGit)
	m := ignore.New(filepath.ToSlash(root), os.ReadFile)
	for _, name := range paths {
		_, want := slices.BinarySearch(byGit, path.Clean(name))
		if got := ignored(m, name); got != want {
			top, _, _ := strings.Cut(name, "/")
			outer, _ := os.ReadFile(filepath.Join(root, top, ".gitignore"))
			inner, _ := os.ReadFile(filepath.Join(root, top, "a", ".gitignore"))
			t.Fatalf("%q: git says %v\n.gitignore: %q\na/.gitignore: %q", name, want, outer, inner)
		}
	}
}

func randomRules(rng *rand.Rand) string {
	pick := func(from ...string) string { return from[rng.IntN(len(from))] }
	text := pick("", "", "\ufeff")
	for range 1 + rng.IntN(5) {
		text += pick("", "", "", "!", "!", "/", "!/")
		for range rng.IntN(3) {
			text += pick("a", "b", "*", "**", "***", "?", "[a/]", "") + "/"
		}
		text += pick("a", "b", "c", "*", "**", "*.c", "a*", "?", "??", "*b*", "?**", "[a-c]", "[!a]", "[^a-b].c", "[]]",
			"[a-]", "[c-a]", "[[:upper:][:digit:]]", "[[:nope:]]", "[[:a]", `[\]]`, "[a", `\[a`, "#c", `\#c`, `\!c`, `c\ `,
			`\*`, `c\`, "é", "1", "")
		text += pick("", "", "", "", "/", "  ", "/ ") + pick("\n", "\n", "\r\n")
	}
	return text
}

func put(t *testing.T, root, name, text string) {
	t.Helper()
	name = filepath.Join(root, name)
	if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(name, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
}

func git(t *testing.T, dir, stdin string, args ...string) string {
	t.Helper()
	cmd := exec.Command("git", args...)
	cmd.Dir, cmd.Stdin = dir, strings.NewReader(stdin)
	cmd.Env = []string{"HOME=" + dir, "GIT_CONFIG_NOSYSTEM=1"}
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("git %v: %v", args, err)
	}
	return string(out)
}

func BenchmarkHundredThousandFiles(b *testing.B) {
	var rules strings.Builder
	for i := range 50 {
		fmt.Fprintf(&rules, "*.ext%c\nbuild%d/\n/docs/gen%d/**\n.cache%d*\n", 'a'+i%26, i, i, i)
	}
	top := ignore.New("/", fromMap(map[string]string{"/.gitignore": rules.String()}))
	for b.Loop() {
		for range 5000 {
			m := top.Enter("package", func(string) bool { return false })
			for range 20 {
				m.Ignored("some_source_file.go", false)
			}
		}
	}
}
