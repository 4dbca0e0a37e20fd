// Package storetest starts real PostgreSQL and SeaweedFS on loopback for tests. A server and its
// files end with the test binary, however that ends.
package storetest

import (
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"flint.example/flint/internal/testenv"
)

// startTimeout is how long a server may take to answer on a busy machine.
const startTimeout = 2 * time.Minute

// T is the part of testing.TB that this package needs.
type T interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
}

func must(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// program finds a program on PATH, or else by a pattern.
func program(t T, name, pattern string) string {
	t.Helper()
	if path, err := exec.LookPath(name); err == nil {
		path, err = filepath.EvalSymlinks(path)
		must(t, err)
		return path
	}
	if found, _ := filepath.Glob(pattern); len(found) > 0 {
		return found[len(found)-1]
	}
	if tb, ok := t.(testing.TB); ok {
		testenv.Lacks(tb, name+" is not installed")
	}
	t.Fatalf("%s is not installed", name)
	return ""
}

func freshName() string { return "t" + strings.ToLower(rand.Text()) }

// freePort returns a port below those that the system hands out, so that no client takes it while its server restarts.
func freePort() int {
	for {
		var random [2]byte
		rand.Read(random[:])
		port := 10000 + (int(random[0])<<8|int(random[1]))%20000
		if l, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port)); err == nil {
			l.Close()
			return port
		}
	}
}

// guard is a shell that runs a script, and cleans up once its input ends: at stop, or with this process.
type guard struct {
	cmd   *exec.Cmd
	input io.Closer
}

func startGuard(t T, cmd *exec.Cmd) *guard {
	t.Helper()
	input, err := cmd.StdinPipe()
	must(t, err)
	must(t, cmd.Start())
	return &guard{cmd, input}
}

func (g *guard) stop() {
	g.input.Close()
	_ = g.cmd.Wait() // Its server ends by a signal.
}

// folder is where a server keeps its files and its log.
type folder struct {
	dir     string
	remover *guard
}

func newFolder(t T) folder {
	t.Helper()
	dir, err := os.MkdirTemp("", "flint-store-")
	must(t, err)
	must(t, ownFolder(dir))
	f := folder{dir: dir}
	remove := f.command("/bin/sh", "-c", `read _; for _ in 1 2 3 4 5 6 7 8 9 10; do [ -e running ] && sleep 1; done; rm -rf "$0"`, dir)
	// A server may write as this user.
	remove.SysProcAttr = apartAsSelf()
	f.remover = startGuard(t, remove)
	return f
}

// command runs in the folder, without the machine's variables, and never as root.
func (f folder) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = f.dir, []string{"PATH=/usr/bin:/bin", "HOME=" + f.dir, "LC_ALL=C"}, apart()
	return cmd
}

// serve runs a server until its guard stops it with a signal.
func serve(t T, cmd func(string, ...string) *exec.Cmd, signal string, server ...string) *guard {
	t.Helper()
	const script = `: >running; "$@" >>log 2>&1 </dev/null & read _; kill -$0 $!; wait; rm running`
	return startGuard(t, cmd("/bin/sh", append([]string{"-c", script, signal}, server...)...))
}

// await polls a server, which gives no signal when it is ready.
func (f folder) await(t T, ready func() error) {
	t.Helper()
	for deadline := time.Now().Add(startTimeout); ; time.Sleep(20 * time.Millisecond) {
		err := ready()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			log, _ := os.ReadFile(filepath.Join(f.dir, "log"))
			t.Fatalf("the server does not answer: %v\n%s", err, log[max(0, len(log)-4000):])
		}
	}
}
