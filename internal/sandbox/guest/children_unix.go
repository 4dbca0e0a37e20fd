//go:build unix

package guest

import (
	"errors"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"flint.example/flint/internal/sandbox"
)

// children starts the agent's processes and waits for them, and for the orphans that fall to it.
type children struct {
	mark string

	mu      sync.Mutex
	waiting map[int]*child // by process id, under mu
	closed  bool           // under mu
	frozen  bool           // under mu
	// stopped holds the processes that freeze has stopped, parents first. It is under mu.
	stopped []int
}

// child is a command's shell, which leads a session of its own.
type child struct {
	pid    int
	exited chan int
}

func adoptChildren(mark string) (*children, error) {
	c := &children{mark: mark, waiting: map[int]*child{}}
	// What Flint was started to ignore, as by nohup, its commands would ignore for good. A caught signal is not inherited.
	for _, sig := range []os.Signal{syscall.SIGHUP, syscall.SIGINT} {
		if signal.Ignored(sig) {
			signal.Notify(make(chan os.Signal, 1), sig)
		}
	}
	// A thread that waited in the kernel would keep the runtime's monitor polling while a command runs.
	ended := make(chan os.Signal, 1)
	signal.Notify(ended, syscall.SIGCHLD)
	go func() {
		for range ended {
			c.reap()
		}
	}()
	return c, adoptOrphans()
}

func (c *children) start(l launch) (*child, error) {
	attr := &syscall.ProcAttr{Dir: l.dir, Env: l.env, Sys: &syscall.SysProcAttr{Setsid: true, Setctty: l.terminal}}
	if l.attr != nil {
		l.attr(attr.Sys)
	}
	if l.as != nil {
		attr.Sys.Credential = &syscall.Credential{Uid: uint32(l.as.UID), Gid: uint32(l.as.GID), Groups: l.as.Groups}
	}
	for _, f := range l.stdio {
		if l.as != nil && l.as.UID != 0 && !l.borrowed {
			// Only their owner can open them again, as /dev/stdout. This fails for /dev/null.
			_ = f.Chown(l.as.UID, -1)
		}
		attr.Files = append(attr.Files, f.Fd())
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil, errClosed
	}
	if c.frozen {
		return nil, sandbox.ErrFrozen
	}
	pid, err := syscall.ForkExec(l.program, l.argv, attr)
	if err != nil {
		return nil, err
	}
	shell := &child{pid: pid, exited: make(chan int, 1)}
	c.waiting[pid] = shell
	return shell, nil
}

// reap collects the processes that have ended.
func (c *children) reap() {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
		if err != nil || pid == 0 {
			return
		}
		c.mu.Lock()
		if shell, ok := c.waiting[pid]; ok {
			delete(c.waiting, pid)
			shell.exited <- exitCode(status)
		}
		c.mu.Unlock()
	}
}

func exitCode(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

// kill ends the shell's session and whatever descends from a member of it.
func (c *child) kill() {
	_ = syscall.Kill(-c.pid, syscall.SIGSTOP) // This also reaches a process that is forked meanwhile.
	killTrees(func(p process) bool { return p.session == c.pid })
	_ = syscall.Kill(-c.pid, syscall.SIGKILL)
}

func (c *child) signal(signal int) error {
	if err := syscall.Kill(-c.pid, syscall.Signal(signal)); !errors.Is(err, syscall.ESRCH) {
		return err
	}
	return nil
}

// killAll ends every process that the agent started, and starts no more.
func (c *children) killAll() {
	c.mu.Lock()
	c.closed = true
	c.mu.Unlock()
	killDescendants(c.mark)
}

// process is one row of the system's table.
type process struct {
	pid, parent, group, session int
	stopped                     bool
	// cpu includes the children that it has waited for.
	cpu           time.Duration
	residentBytes int64
}

// trees returns the processes that isRoot picks and their descendants, each of those after its parent.
func trees(isRoot func(process) bool) []process {
	var picked []process
	all, roots, below := liveProcesses(), map[int]bool{}, map[int][]process{}
	for _, p := range all {
		roots[p.pid] = p.pid != os.Getpid() && isRoot(p)
	}
	for _, p := range all {
		if roots[p.pid] && !roots[p.parent] {
			picked = append(picked, p)
		} else {
			below[p.parent] = append(below[p.parent], p)
		}
	}
	for i := 0; i < len(picked); i++ {
		picked = append(picked, below[picked[i].pid]...)
	}
	return picked
}

// killMarked ends the processes that carry a sandbox's mark, with their descendants.
func killMarked(mark string) {
	if mark != "" {
		killTrees(func(p process) bool { return hasEnv(p.pid, markName+"="+mark) })
	}
}

// killTrees ends the processes that isRoot picks and their descendants, and waits until they have
// gone. It looks again after each pass, because a process may fork while it is being listed.
func killTrees(isRoot func(process) bool) {
	for deadline := time.Now().Add(exitGrace / 2); time.Now().Before(deadline); time.Sleep(200 * time.Microsecond) {
		doomed, killed := trees(isRoot), false
		// All are stopped first, or a shell could see its command or its input end, and go on to the next.
		for _, p := range doomed {
			_ = syscall.Kill(p.pid, syscall.SIGSTOP)
		}
		for _, p := range doomed {
			killed = syscall.Kill(p.pid, syscall.SIGKILL) == nil || killed
		}
		if !killed {
			return
		}
	}
}

// polledStdin returns standard input such that a read of it holds no thread.
func polledStdin() *os.File {
	_ = syscall.SetNonblock(syscall.Stdin, true) // A blocking read works too.
	return os.NewFile(uintptr(syscall.Stdin), "stdin")
}

func outputPipe() (r, w *os.File, err error) { return os.Pipe() }

// readWaiting reads what is in a pipe now.
func readWaiting(pipe *os.File, buf []byte) (n int) {
	if raw, err := pipe.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { n, _ = syscall.Read(int(fd), buf) })
	}
	return max(n, 0)
}

// detached keeps the agent out of reach of signals to Flint's process group, so that it lives to
// end its commands.
func detached(attr *syscall.SysProcAttr) *syscall.SysProcAttr {
	if attr == nil {
		attr = &syscall.SysProcAttr{}
	}
	attr.Setsid = true
	return attr
}
