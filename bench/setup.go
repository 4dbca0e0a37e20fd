//go:build linux

package main

import (
	"bytes"
	"context"
	"embed"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
)

const leastNode = 22

//go:embed peers
var peerFiles embed.FS

// bench is what the rows share.
type bench struct {
	// cache holds the peers between runs. scratch lies inside it, since /tmp may not be on a disk.
	cache, scratch string
	small          bool
	nodeVersion    string
	// flint builds the binary on first use, and returns its path.
	flint func() (string, error)
}

func newBench(ctx context.Context, small bool) (*bench, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return nil, err
	}
	b := &bench{cache: filepath.Join(cache, "flint-bench"), small: small}
	if err := os.MkdirAll(b.cache, 0o755); err != nil {
		return nil, err
	}
	if b.scratch, err = os.MkdirTemp(b.cache, "run-"); err != nil {
		return nil, err
	}
	if err := os.Mkdir(filepath.Join(b.scratch, "home"), 0o755); err != nil {
		return nil, err
	}
	b.flint = sync.OnceValues(func() (string, error) {
		binary := filepath.Join(b.scratch, "flint")
		return binary, build(ctx, binary, "flint.example/flint/cmd/flint")
	})
	return b, nil
}

func build(ctx context.Context, binary, source string) error {
	cmd := exec.CommandContext(ctx, "go", "build", "-o", binary, source)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	_, err := output(cmd)
	return err
}

// size picks the real size of some work, or its size under -small.
func (b *bench) size(full, small int) int {
	if b.small {
		return small
	}
	return full
}

func (b *bench) describe() string {
	text := fmt.Sprintf("%d cores, %s", runtime.NumCPU(), runtime.Version())
	if b.nodeVersion != "" {
		text += ", Node " + b.nodeVersion
	}
	if b.small {
		text += ". The work was shrunk by -small, so the figures say little"
	}
	return text + "."
}

func (b *bench) newFolder() (string, error) { return os.MkdirTemp(b.scratch, "") }

// install puts a peer's package.json and scripts, and those of the folders in with, into its cache
// folder. It installs the packages unless they are those of the last time.
func (b *bench) install(ctx context.Context, peer string, with ...string) (string, error) {
	if err := b.checkNode(ctx); err != nil {
		return "", err
	}
	dir := filepath.Join(b.cache, peer)
	for _, name := range append(with, peer) {
		if err := copyPeerFiles("peers/"+name, dir); err != nil {
			return "", err
		}
	}
	wanted, err := os.ReadFile(filepath.Join(dir, "package.json"))
	stamp := filepath.Join(dir, "node_modules", ".installed")
	if have, _ := os.ReadFile(stamp); err != nil || bytes.Equal(have, wanted) {
		return dir, err
	}
	fmt.Fprintf(os.Stderr, "installing %s in %s\n", peer, dir)
	// npm alone keeps the user's environment, which says where the registry is. It runs no peer's code.
	npm := exec.CommandContext(ctx, "npm", "install", "--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier")
	npm.Dir = dir
	if _, err := output(npm); err != nil {
		return "", err
	}
	return dir, os.WriteFile(stamp, wanted, 0o644)
}

func copyPeerFiles(from, to string) error {
	return fs.WalkDir(peerFiles, from, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := peerFiles.ReadFile(name)
		if err != nil {
			return err
		}
		return writeFile(to+strings.TrimPrefix(name, from), string(data))
	})
}

func writeFile(name, content string) error {
	if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return err
	}
	return os.WriteFile(name, []byte(content), 0o644)
}

func (b *bench) checkNode(ctx context.Context) error {
	version, err := output(b.command(ctx, b.scratch, nil, "node", "--version"))
	b.nodeVersion = strings.TrimSpace(version)
	var major int
	if err == nil {
		_, err = fmt.Sscanf(version, "v%d.", &major)
	}
	if err != nil || major < leastNode {
		return fmt.Errorf("the peers need Node %d or later on PATH, and `node --version` gives %q", leastNode, b.nodeVersion)
	}
	return nil
}

// command prepares a program that has none of the user's keys or settings, and dies with the bench.
func (b *bench) command(ctx context.Context, dir string, env []string, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Dir = dir
	cmd.Env = append([]string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + filepath.Join(b.scratch, "home"), "LANG=C.UTF-8", "NO_COLOR=1",
		"DO_NOT_TRACK=1", "NO_UPDATE_NOTIFIER=1", "GIT_CONFIG_NOSYSTEM=1", "GIT_CEILING_DIRECTORIES=" + b.cache,
	}, env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

// output runs a program and returns its stdout. A failure quotes the end of what it wrote.
func output(cmd *exec.Cmd) (string, error) {
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil {
		return "", fmt.Errorf("%s: %w\n%s%s", cmd, err, tail(stdout.String()), tail(stderr.String()))
	}
	return stdout.String(), nil
}

func tail(text string) string {
	const shown = 2000
	return text[max(0, len(text)-shown):]
}
