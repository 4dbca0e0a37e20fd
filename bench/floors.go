//go:build linux

package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
)

// bareGo and barePython say that they have started, and end with their input. bareKernel prints the value of each line.
const (
	bareGo     = "package main\nimport \"os\"\nfunc main() { os.Stdout.WriteString(\"\\n\"); os.Stdin.Read(make([]byte, 1)) }\n"
	barePython = "print(flush=True); open(0).read()"
	bareKernel = "for line in open(0): print(eval(line), flush=True)"
)

// commitBytes is what SQLite writes to its log for one event: three pages, each with a header.
const commitBytes = 3 * (4096 + 24)

// floorsRow needs root. It has no peer, and prints a table of its own.
var floorsRow = row{"floors", 101, floors}

// floors measures the least that the work of the kernel and sandbox rows can take, without Flint.
func floors(ctx context.Context, b *bench, runs int) ([]line, error) {
	flint, err := b.flint()
	bare, lone := filepath.Join(b.scratch, "bare"), filepath.Join(b.scratch, "loneagent")
	if err := cmp.Or(err, writeFile(bare+".go", bareGo)); err != nil {
		return nil, err
	}
	for binary, source := range map[string]string{bare: bare + ".go", lone: "flint.example/flint/bench/loneagent"} {
		if err := build(ctx, binary, source); err != nil {
			return nil, err
		}
	}
	cell, stop, err := b.bareCell(ctx)
	if err != nil {
		return nil, err
	}
	defer stop()
	timed := func(work func() error) side { return func() (float64, error) { return timeCall(work) } }
	program := func(namespaces uintptr, argv ...string) func() error {
		return func() error {
			cmd := b.command(ctx, b.scratch, nil, argv[0], argv[1:]...)
			cmd.SysProcAttr.Cloneflags = namespaces
			return cmd.Run()
		}
	}
	handlers := http.NewServeMux()
	local := httptest.NewServer(handlers)
	defer local.Close()
	overHTTP := func(path string, work func() error) side {
		handlers.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) {
			if err := work(); err != nil {
				http.Error(w, err.Error(), http.StatusInternalServerError)
			}
		})
		return timed(func() error {
			resp, err := local.Client().Get(local.URL + path)
			if err != nil {
				return err
			}
			defer resp.Body.Close()
			if failure, err := io.ReadAll(resp.Body); err != nil || len(failure) > 0 {
				return cmp.Or(err, errors.New(string(failure)))
			}
			return nil
		})
	}
	memory := func(figure func(pid int) (uint64, error), argv ...string) side {
		return func() (float64, error) { return b.memoryOfIdle(ctx, figure, argv...) }
	}
	const namespaces = syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID | syscall.CLONE_NEWNET | syscall.CLONE_NEWIPC | syscall.CLONE_NEWUTS
	table := "| Floor | Median |\n|---|--:|\n"
	for _, f := range []struct {
		work, unit string
		measure    side
	}{
		{"A bare HTTP handler that runs `bash -c`, with no sandbox", "ms", overHTTP("/exec", func() error {
			_, err := output(b.command(ctx, b.scratch, nil, "bash", "-c", "echo $((6*7))"))
			return err
		})},
		{"A bare HTTP handler that syncs a file, has a bare Python evaluate a line, and syncs again", "ms", overHTTP("/cell", cell)},
		{"`bash -c true` in six new namespaces", "ms", timed(program(namespaces, "bash", "-c", "true"))},
		{"Start a bare Go program", "ms", timed(program(0, bare))},
		{"`flint --version`", "ms", timed(program(0, flint, "--version"))},
		{"Unshared memory of a bare Go program", "MB", memory(func(pid int) (uint64, error) {
			u, err := usageOf(pid)
			return u.anonymousBytes, err
		}, bare)},
		{"Unshared memory of an idle agent that is linked with nothing else", "MB", memory(func(pid int) (uint64, error) {
			var host usage
			all, err := usageOf(pid)
			err = errors.Join(err, host.add(pid))
			return all.anonymousBytes - host.anonymousBytes, err
		}, lone, filepath.Join(b.scratch, "home"))},
		{"PSS of a bare Python", "MB", memory(func(pid int) (uint64, error) {
			u, err := usageOf(pid)
			return u.memoryBytes, err
		}, systemPython, "-c", barePython)},
	} {
		samples := make([]float64, runs)
		for i := range samples {
			if samples[i], err = f.measure(); err != nil {
				return nil, fmt.Errorf("%s: %w", f.work, err)
			}
		}
		table += fmt.Sprintf("| %s | %s %s |\n", f.work, figure(median(samples)), f.unit)
	}
	fmt.Println(table)
	return nil, nil
}

// bareCell returns the least that runs a cell between a durable intent and a durable outcome.
func (b *bench) bareCell(ctx context.Context) (run func() error, stop func(), err error) {
	log, err := os.Create(filepath.Join(b.scratch, "synced"))
	if err != nil {
		return nil, nil, err
	}
	python := b.command(ctx, b.scratch, nil, systemPython, "-c", bareKernel)
	stdin, stdout, err := startPiped(python)
	if err != nil {
		return nil, nil, errors.Join(err, log.Close())
	}
	pages, results := make([]byte, commitBytes), bufio.NewReader(stdout)
	commit := func() error {
		_, err := log.WriteAt(pages, 0)
		return cmp.Or(err, log.Sync())
	}
	evaluate := func() error {
		if _, err := io.WriteString(stdin, "6*7\n"); err != nil {
			return err
		}
		_, err := results.ReadString('\n')
		return err
	}
	return func() error { return cmp.Or(commit(), evaluate(), commit()) }, func() { _ = errors.Join(stdin.Close(), python.Wait(), log.Close()) }, nil
}

func startPiped(cmd *exec.Cmd) (stdin io.WriteCloser, stdout io.Reader, err error) {
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	return stdin, stdout, errors.Join(inErr, outErr, cmd.Start())
}

// memoryOfIdle takes a figure, in MB, of a program that has said that it has started.
func (b *bench) memoryOfIdle(ctx context.Context, figure func(pid int) (uint64, error), argv ...string) (float64, error) {
	cmd := b.command(ctx, b.scratch, []string{"GOMAXPROCS=1"}, argv[0], argv[1:]...)
	stdin, stdout, err := startPiped(cmd)
	if err != nil {
		return 0, err
	}
	_, readErr := stdout.Read(make([]byte, 1))
	bytes, err := figure(cmd.Process.Pid)
	return float64(bytes) / 1e6, errors.Join(readErr, err, stdin.Close(), cmd.Wait())
}
