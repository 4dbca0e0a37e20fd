package fleet

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"flint.example/flint/internal/sandbox"
	"flint.example/flint/internal/sandbox/remote"
)

func (f *Fleet) secretsList(folder string) string {
	return filepath.Join(f.dir("projects", folder), "secrets")
}

// projectHome returns the host folder that is HOME for all sandboxes over a user's folder.
func (f *Fleet) projectHome(folder string) string {
	return filepath.Join(f.dir("projects", folder), "home")
}

// Withheld returns the files in a user's folder that sandboxes over it, or over a folder above it, have not been shown.
// The folder's path is absolute and has no links.
func (f *Fleet) Withheld(folder string) ([]string, error) {
	all, err := remote.HiddenInHome(sandbox.Spec{Work: folder, Home: f.projectHome(folder)})
	for last := ""; err == nil && folder != last; last, folder = folder, filepath.Dir(folder) {
		var secrets []string
		secrets, err = remember(f.secretsList(folder), nil)
		all = append(all, secrets...)
	}
	return all, err
}

// findSecrets returns the files of a user's folder to hide, and remembers them.
func (b *Box) findSecrets() ([]string, error) {
	if b.Secrets == nil {
		return nil, nil
	}
	return remember(b.fleet.secretsList(b.Folder), b.Secrets())
}

// Exposed reports a sandbox over a user's folder that can read a secret which has come since its boot.
func (b *Box) Exposed() (bool, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.sandbox == nil || !b.Shared() {
		return false, nil
	}
	found, err := b.findSecrets()
	return slices.ContainsFunc(found, func(path string) bool { return !slices.Contains(b.secrets, path) }), err
}

// withheld returns the files of a user's folder that its sandbox may not read. They stay out of
// checkpoints whatever .gitignore says, since an agent can read those through a fork or a mesh task.
func (b *Box) withheld() ([]string, error) {
	credentials, err := remote.HiddenInHome(sandbox.Spec{Work: b.Folder, Home: b.home()})
	if err != nil || b.Secrets == nil {
		return credentials, err
	}
	secrets, err := remember(b.fleet.secretsList(b.Folder), nil)
	return append(secrets, credentials...), err
}

// remember adds paths to a list in a file, and returns all of it that still exists. So an agent
// cannot uncover a secret for its next run by editing .gitignore.
func remember(list string, paths []string) ([]string, error) {
	stored, err := os.ReadFile(list)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	known := strings.Split(string(stored), "\x00")
	added := slices.DeleteFunc(paths, func(path string) bool { return slices.Contains(known, path) })
	if len(added) > 0 {
		f, err := os.OpenFile(list, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		if err != nil {
			return nil, err
		}
		_, err = f.WriteString("\x00" + strings.Join(added, "\x00"))
		if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
			return nil, err
		}
	}
	return slices.DeleteFunc(append(known, added...), func(path string) bool {
		info, err := os.Lstat(path)
		return err != nil || info.Mode()&fs.ModeSymlink != 0
	}), nil
}
