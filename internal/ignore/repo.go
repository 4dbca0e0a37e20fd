package ignore

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"

	"flint.example/flint/internal/vfs"
)

// MaxFileBytes bounds what is read of one file of rules.
const MaxFileBytes = 4 << 20

// ReadFunc returns the content of the file at a slash path. Its error matches fs.ErrNotExist
// only if nothing has that name. It must not block, so it refuses a FIFO or a device.
type ReadFunc func(name string) ([]byte, error)

// FromFS reads the regular files of fsys. Like git, it does not follow a .gitignore that is a link.
func FromFS(fsys vfs.FS) ReadFunc {
	return func(name string) ([]byte, error) {
		info, err := fsys.Lstat(name)
		if err != nil {
			return nil, err
		}
		if !info.Mode.IsRegular() {
			return nil, &fs.PathError{Op: "read", Path: name, Err: fs.ErrInvalid}
		}
		f, err := fsys.OpenFile(name, os.O_RDONLY, 0)
		if err != nil {
			return nil, err
		}
		defer f.Close()
		return io.ReadAll(io.LimitReader(f, MaxFileBytes))
	}
}

// Root returns the nearest folder at or above dir that holds a .git. If there is none it returns
// dir and false.
func Root(dir string, read ReadFunc) (string, bool) {
	for at := dir; ; at = path.Dir(at) {
		if _, ok := findGitDir(at, read); ok {
			return at, true
		}
		if at == path.Dir(at) {
			return dir, false
		}
	}
}

// findGitDir returns the folder that holds info/exclude for a repository whose root is dir. In a
// submodule or a linked work tree, .git is a file that points to it.
func findGitDir(dir string, read ReadFunc) (string, bool) {
	gitDir := path.Join(dir, ".git")
	text, err := read(gitDir)
	if err != nil {
		return gitDir, !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission)
	}
	gitDir = resolve(dir, strings.TrimPrefix(string(text), "gitdir:"))
	if common, err := read(path.Join(gitDir, "commondir")); err == nil {
		gitDir = resolve(gitDir, string(common))
	}
	return gitDir, true
}

func resolve(dir, target string) string {
	if target = strings.TrimSpace(target); path.IsAbs(target) {
		return target
	}
	return path.Join(dir, target)
}
