package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"flint.example/flint/internal/delta"
	"flint.example/flint/internal/problem"
	"flint.example/flint/internal/sandbox"
	"flint.example/flint/internal/snapshot"
	"flint.example/flint/internal/vfs/tree"
)

// Plan describes a box.
type Plan struct {
	Place
	// Owner is the key of the actor whose box it is.
	Owner string
	// From is what the files start as, unless a host folder of this generation has survived.
	From       snapshot.Root
	Generation int64
	// Ahead says that such a folder may hold finished work that From lacks.
	Ahead bool
	// Doubt, if set, is told when a private host folder may not be as its last user left it.
	Doubt func(string)

	// System, if set, gives a served sandbox a writable root file system.
	System *System
	// Limits, unless zero, replace the fleet's.
	Limits sandbox.Limits
	// Generated is as in a sandbox.Spec.
	Generated map[string]string

	// Equip, if set, has the last word on the spec of each boot.
	Equip func(context.Context, *sandbox.Spec) error
	// Attached is the sandbox of a Foreign place.
	Attached sandbox.Sandbox

	Env      []string
	AllowGit bool
	// Secrets, if set, finds the files of a user's folder that the sandbox may not read.
	Secrets func() []string
	// Proxy serves one connection to the egress proxy, until its context ends.
	Proxy func(context.Context, net.Conn)
}

// System is the root file system of a served sandbox.
type System struct {
	// Root lacks Upper, which is the box's to choose.
	sandbox.Root
	// Delta is what the changes to the layers start as, by the same rule as Plan.From.
	Delta snapshot.Root
}

// Box is one actor's files, and the sandbox over them. Neither is made before it is needed. It is
// safe for concurrent use.
type Box struct {
	Plan
	fleet *Fleet
	// dir holds the box's private folders.
	dir string
	// spare marks a pool's box, which has no owner.
	spare bool
	// heir is the box that has taken over the sandbox of a spare one.
	heir atomic.Pointer[Box]

	mu      sync.Mutex
	tree    *tree.Tree       // guarded by mu
	folder  *snapshot.Folder // guarded by mu
	changes *delta.Saver     // guarded by mu
	sandbox sandbox.Sandbox  // guarded by mu
	hangUp  func()           // guarded by mu; ends the sandbox's connections
	secrets []string         // guarded by mu; those that the sandbox was booted with
}

// Box returns a box that has touched nothing yet.
func (f *Fleet) Box(p Plan) *Box { return &Box{Plan: p, fleet: f, dir: f.dir("sandboxes", p.Owner)} }

func (b *Box) private(name string) string { return filepath.Join(b.dir, name) }

// home returns the host folder that is HOME. All sandboxes over one folder share it.
func (b *Box) home() string {
	if b.Folder != "" {
		return b.fleet.projectHome(b.Folder)
	}
	return b.private("home")
}

// upper returns the host folder that holds the changes to the system's layers.
func (b *Box) upper() string { return b.work() + ".upper" }

// work returns the host folder that holds the files.
func (b *Box) work() string {
	if b.Shared() {
		return b.Folder
	}
	return b.private(filepath.Join("work", strconv.FormatInt(b.Generation, 10)))
}

// WorkDir returns the path of the work folder inside the sandbox.
func (b *Box) WorkDir() string {
	if dir, ok := b.located(); ok {
		return dir
	}
	if b.Folder == "" && b.Driver != Local {
		return sandbox.ServedWork
	}
	return filepath.ToSlash(b.work())
}

// Describe tells a model that starts in a folder below the work folder where it is.
func (b *Box) Describe(dir string) string {
	if b.Foreign {
		return "You work in an existing sandbox, which others may use too. Relative paths are below the folder in which commands start."
	}
	text := "You work in " + path.Join(b.WorkDir(), dir) + ". Commands start there, and relative paths are below it. "
	switch b.Driver {
	case Virtual:
		return text + "Commands run in an emulated bash with the usual text and file tools (coreutils, grep, rg, sed, awk, jq, find, diff, tar). " +
			"There are no other programs, such as git, python or compilers. curl reaches only the hosts that the user allows."
	case Local:
		return text + "Commands run directly on the user's " + runtime.GOOS + " machine."
	case Native, GVisor:
		return text + "Commands run in a " + runtime.GOOS + " sandbox. They can write only to " + b.WorkDir() + ", HOME and the temporary folder, " +
			"and reach only the hosts that the user allows."
	}
	return text + "Commands run in a sandbox."
}

// prepare makes the files. The caller holds mu.
func (b *Box) prepare(ctx context.Context) error {
	store := b.fleet.Snapshots
	switch {
	case b.tree != nil || b.folder != nil || b.Foreign:
	case b.InMemory():
		limits := b.fleet.Tree
		limits.Bytes = cmp.Or(b.Limits.DiskBytes, limits.Bytes)
		b.tree = store.Tree(b.From, limits)
	case b.Shared():
		project := b.fleet.dir("projects", b.Folder)
		if err := os.MkdirAll(project, 0o700); err != nil {
			return err
		}
		// The first checkpoint comes before any boot.
		if _, err := b.findSecrets(); err != nil {
			return err
		}
		b.folder = store.Folder(b.Folder, snapshot.FolderOptions{Ignore: true, Skip: b.fleet.Hidden, Withheld: b.withheld, Cache: filepath.Join(project, "files")})
	default:
		if err := b.restore(ctx); err != nil {
			return err
		}
		// A quota is polled, so the files may have gone somewhat beyond it.
		limits := snapshot.Limits{Bytes: snapshot.DefaultBytes + b.Limits.DiskBytes}
		b.folder = store.Folder(b.work(), snapshot.FolderOptions{Ignore: b.Copy, Cache: b.work() + ".files", Limits: limits})
		if b.System != nil {
			b.changes = delta.NewSaver(store, b.upper(), b.upper()+".files")
		}
	}
	return nil
}

// Sandbox returns the running sandbox, and boots it if there is none.
func (b *Box) Sandbox(ctx context.Context) (sandbox.Sandbox, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := b.permit(ctx); err != nil {
		return nil, err
	}
	if ready := cmp.Or(b.Attached, b.sandbox); ready != nil {
		return ready, nil
	}
	err := b.boot(ctx, func(ctx context.Context, spec sandbox.Spec) (sandbox.Sandbox, error) {
		return b.fleet.Drivers[b.Driver].Open(ctx, spec)
	})
	if err != nil && problem.CodeOf(err) == problem.Internal {
		err = problem.New(problem.Unavailable, "the %s sandbox did not start: %w", b.Driver, err)
	}
	return b.sandbox, err
}

func (b *Box) boot(ctx context.Context, open func(context.Context, sandbox.Spec) (sandbox.Sandbox, error)) error {
	if err := b.fleet.Check(b.Place); err != nil {
		return err
	}
	if err := b.prepare(ctx); err != nil {
		return err
	}
	connected, disconnect := context.WithCancel(context.WithoutCancel(ctx))
	hangUp, refused := b.admit(ctx, disconnect)
	if refused != nil {
		disconnect()
		return refused
	}
	spec := sandbox.Spec{
		Profile: b.profile(), Hidden: b.fleet.Hidden, AllowGit: b.AllowGit, Env: b.Env,
		Limits: cmp.Or(b.Limits, b.fleet.Limits), Generated: b.Generated,
		Proxy: func(conn net.Conn) { cmp.Or(b.heir.Load(), b).Proxy(connected, conn) },
	}
	err := b.locate(&spec)
	if err == nil && b.Equip != nil {
		err = b.Equip(ctx, &spec)
	}
	var booted sandbox.Sandbox
	if err == nil {
		booted, err = open(ctx, spec)
	}
	if err != nil {
		hangUp()
		return err
	}
	b.sandbox, b.hangUp = booted, hangUp
	return nil
}

// locate fills in where a sandbox's files are.
func (b *Box) locate(spec *sandbox.Spec) error {
	if b.InMemory() {
		spec.Tree = b.tree
		return nil
	}
	spec.Work, spec.Home, spec.State = b.work(), b.home(), b.private("state")
	if b.System != nil {
		spec.Root = new(b.System.Root)
		spec.Root.Upper = b.upper()
	}
	if err := os.MkdirAll(spec.Home, 0o700); err != nil {
		return err
	}
	secrets, err := b.findSecrets()
	spec.Hidden, b.secrets = slices.Concat(spec.Hidden, secrets), secrets
	return err
}

// Save snapshots the files. It returns nil if nothing has touched those that are in memory.
func (b *Box) Save(ctx context.Context) (*snapshot.Pending, error) {
	if err := b.syncSurvivor(ctx); err != nil {
		return nil, err
	}
	b.mu.Lock()
	var err error
	if !b.InMemory() {
		err = b.prepare(ctx)
	}
	memory, folder := b.tree, b.folder
	b.mu.Unlock()
	switch {
	case folder != nil:
		return folder.Save(ctx)
	case memory != nil:
		return b.fleet.Snapshots.SaveTree(ctx, memory)
	}
	return nil, err
}

// SaveDelta snapshots the changes to the system's layers. It returns nil for a box without a System.
func (b *Box) SaveDelta(ctx context.Context) (*snapshot.Pending, error) {
	if b.System == nil {
		return nil, nil
	}
	b.mu.Lock()
	err := b.prepare(ctx)
	changes := b.changes
	b.mu.Unlock()
	if err != nil {
		return nil, err
	}
	return changes.Save(ctx)
}

// Used reports that the files have been reached through this box.
func (b *Box) Used() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.tree != nil || b.folder != nil
}

// Stop ends the sandbox's processes. The files stay, and the next use boots another.
func (b *Box) Stop() error {
	b.mu.Lock()
	running, hangUp := b.sandbox, b.hangUp
	b.sandbox = nil
	b.mu.Unlock()
	if running == nil {
		return nil
	}
	hangUp()
	if err := running.Close(); err != nil {
		return fmt.Errorf("stop the sandbox of %s: %w", b.Owner, err)
	}
	return nil
}

// Close stops the sandbox, and drops the files that are in memory with whatever was not saved.
func (b *Box) Close() error {
	err := b.Stop()
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.tree != nil {
		err = errors.Join(err, b.tree.Close())
		b.tree = nil
	}
	return err
}
