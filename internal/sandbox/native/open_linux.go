package native

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"flint.example/flint/internal/problem"
	"flint.example/flint/internal/sandbox"
	"flint.example/flint/internal/sandbox/guest"
	"flint.example/flint/internal/sandbox/native/jail"
	"flint.example/flint/internal/sandbox/native/seccomp"
	"flint.example/flint/internal/sandbox/native/view"
)

func landlockWorks() bool {
	return jail.LandlockVersion() >= jail.LandlockNeeded && seccomp.CanListen()
}

func check(profile sandbox.Profile) error {
	if profile == sandbox.OverFolder && landlockWorks() {
		return nil
	}
	return namespacesWork()
}

// namespacesWork boots a sandbox, because a system may allow namespaces and then refuse their mounts.
var namespacesWork = sync.OnceValue(func() error {
	// It runs no command, so any folder will do, and a Flint that exits meanwhile leaves nothing.
	b, err := open(context.Background(), sandbox.Spec{Profile: sandbox.Served, Work: "/usr"})
	if err != nil {
		return err
	}
	return b.Close()
})

// attempt is one way to confine a sandbox.
type attempt struct {
	form   Form
	warden bool
}

// attempts returns the ways that can hold a profile, strongest first.
func attempts(profile sandbox.Profile) []attempt {
	bare := attempt{form: Namespaces}
	switch {
	case profile == sandbox.Served || !seccomp.CanListen():
		return []attempt{bare}
	case landlockWorks():
		// The last is for a Flint that already runs under a seccomp listener, of which there can be one.
		return []attempt{{Namespaces, true}, {Landlock, true}, bare}
	default:
		return []attempt{{Namespaces, true}, bare}
	}
}

func open(ctx context.Context, spec sandbox.Spec) (*box, error) {
	var reasons []string
	for _, a := range attempts(spec.Profile) {
		b, err := a.open(ctx, spec)
		if errors.Is(err, errCannotShift) {
			cannotShift.Store(true)
			b, err = a.open(ctx, spec)
		}
		if problem.CodeOf(err) != problem.Unavailable {
			return b, err
		}
		reasons = append(reasons, fmt.Sprintf("%s: %v", a.form, err))
	}
	if spec.Profile == sandbox.Served {
		reasons = append(reasons, "a served sandbox needs user namespaces, or root with CAP_SYS_ADMIN")
	}
	return nil, unavailable("%s", strings.Join(reasons, "; "))
}

func (a attempt) open(ctx context.Context, spec sandbox.Spec) (*box, error) {
	config := &jail.Config{Namespaces: a.form == Namespaces, Warden: a.warden, Proxy: spec.Proxy != nil, HostRoot: os.Geteuid() == 0}
	if owner := jail.OwnerOf(spec.Work); spec.Profile != sandbox.Served && config.HostRoot && owner.User != 0 {
		config.Owner = &owner
	}
	plan := sync.OnceValue(func() error { return a.plan(config, spec) })
	// Landlock's rules come before the agent's start. Otherwise the view is planned while its runtime starts.
	if !config.Namespaces && plan() != nil {
		return nil, plan()
	}
	m := &machine{limits: withDefaults(spec)}
	launch, err := m.prepare(ctx, config, spec)
	if err != nil {
		m.stop()
		return nil, err
	}
	mapIDs := func(int) error { return nil }
	if spec.Root != nil {
		mapIDs = mapLater(launch.Attr)
	}
	var unplanned error
	launch.Started = func(pid int) error {
		if err := mapIDs(pid); err != nil {
			return err
		}
		if err := m.started(pid); err != nil {
			return err
		}
		unplanned = plan()
		return unplanned
	}
	client, err := guest.Start(ctx, launch)
	if unplanned != nil {
		return nil, unplanned
	}
	if failure, ok := errors.AsType[*fs.PathError](err); ok && config.Namespaces && isRefusal(failure.Err) {
		return nil, problem.New(problem.Unavailable, "the system refuses to make namespaces: %w", failure.Err)
	}
	if err != nil {
		return nil, err
	}
	m.disk.enforce(client, m.group.CPU, spec.Limits.DiskBytes)
	return &box{Client: client, form: a.form, held: m.group.Held}, nil
}

func isRefusal(err error) bool {
	return slices.Contains([]error{unix.EPERM, unix.EACCES, unix.ENOSPC, unix.EINVAL, unix.ENOSYS, unix.EUSERS, unix.EROFS}, err)
}

// plan fills in the view and the environment.
func (a attempt) plan(config *jail.Config, spec sandbox.Spec) error {
	if spec.Profile == sandbox.Served {
		config.View, config.Hostname = *view.Served(spec, os.Geteuid(), os.Getegid()), view.ServedHostname
		if config.Env = append(guest.QuietEnv(), systemPath, "LANG=C.UTF-8"); spec.Root == nil {
			config.Env = append(config.Env, "HOME="+config.View.Home, "USER=agent")
		}
		return nil
	}
	// Only the warden can tell git's hooks and configuration from the rest.
	spec.AllowGit = spec.AllowGit && a.warden
	v, env, seeded, err := planFolder(spec, config.HostRoot)
	if err != nil {
		return err
	}
	if config.Namespaces {
		v.Hide(hostSockets())
	}
	if !a.warden {
		v.Committed = nil
	}
	config.View, config.Env = *v, env
	if config.Owner != nil && (seeded || jail.OwnerOf(spec.Home) != *config.Owner) {
		return jail.HandOver(spec.Home, *config.Owner)
	}
	return nil
}

// hostSockets lists the paths that the host's processes listen on. A read-only mount does not stop a connection.
func hostSockets() []string {
	table, _ := os.ReadFile("/proc/net/unix")
	var paths []string
	for line := range strings.Lines(string(table)) {
		if i := strings.Index(line, " /"); i >= 0 {
			paths = append(paths, strings.TrimSuffix(line[i+1:], "\n"))
		}
	}
	slices.Sort(paths)
	return slices.DeleteFunc(slices.Compact(paths), func(name string) bool {
		info, err := os.Lstat(name)
		return err != nil || info.Mode().Type() != fs.ModeSocket
	})
}

const namespaces = unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS

// namespaceAttr starts the agent in new namespaces. Without the capability for that, it adds a user
// namespace in which the user is still themselves.
func namespaceAttr(owner *jail.Owner) (*syscall.SysProcAttr, error) {
	attr := &syscall.SysProcAttr{Cloneflags: namespaces}
	const needed = 1<<unix.CAP_SYS_ADMIN | 1<<unix.CAP_NET_ADMIN
	var held [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &held[0])
	uid, gid := os.Geteuid(), os.Getegid()
	if err == nil && uid == 0 && held[0].Effective&needed == needed {
		return attr, nil
	}
	if owner != nil {
		return nil, problem.New(problem.Unavailable, "root needs CAP_SYS_ADMIN to use namespaces over another user's folder")
	}
	attr.Cloneflags |= unix.CLONE_NEWUSER
	attr.UidMappings = []syscall.SysProcIDMap{{ContainerID: uid, HostID: uid, Size: 1}}
	attr.GidMappings = []syscall.SysProcIDMap{{ContainerID: gid, HostID: gid, Size: 1}}
	attr.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN}
	return attr, nil
}
