//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"flint.example/flint/internal/tool"
)

const (
	ipykernelVersion = "7.4"
	// systemPython is the one that a served sandbox sees, so both sides use it.
	systemPython = "/usr/bin/python3"
	// saveTime lets the save that follows a cell end before memory is read.
	saveTime = 2 * time.Second
)

// kernelFigures is one kernel's. Times are in milliseconds.
type kernelFigures struct {
	First     float64
	Trips     []float64
	PID       int
	megabytes float64
	// shared is the part of megabytes that other processes map too.
	shared float64
	// loaded is the round trip with large variables.
	loaded float64
}

func pythonKernel(ctx context.Context, b *bench, runs int) ([]line, error) {
	dir, err := b.installIpykernel(ctx)
	if err != nil {
		return nil, err
	}
	trips, load := b.size(200, 10), b.size(1000, 10)
	var ours, theirs []kernelFigures
	// The first run of each side fills caches and does not count.
	for range runs + 1 {
		peer, err := b.measureIpykernel(ctx, dir, trips)
		if err != nil {
			return nil, err
		}
		var flint kernelFigures
		if _, err := b.serve(ctx, flintServer{b}, newModel(standardTask, 1), func(ctx context.Context, s *server) (float64, error) {
			return 0, flint.measure(ctx, s, trips, load)
		}); err != nil {
			return nil, err
		}
		ours, theirs = append(ours, flint), append(theirs, peer)
	}
	of := func(all []kernelFigures, figure func(kernelFigures) float64) float64 {
		var samples []float64
		for _, f := range all[1:] {
			samples = append(samples, figure(f))
		}
		return median(samples)
	}
	compared := func(work, unit string, target float64, note string, figure func(kernelFigures) float64) line {
		return line{work: "Python kernel: " + work, peerName: "ipykernel " + ipykernelVersion, unit: unit, target: target, note: note,
			flint: of(ours, figure), peer: of(theirs, figure)}
	}
	loaded := fmt.Sprintf("over HTTP; %s ms with %d MB in variables", figure(of(ours, func(f kernelFigures) float64 { return f.loaded })), load)
	shared := fmt.Sprintf("PSS, with the sandbox's processes; %s MB is a share of pages that the server or others map too",
		figure(of(ours, func(f kernelFigures) float64 { return f.shared })))
	return []line{
		compared("first result", "ms", 10, "with a new session and sandbox", func(f kernelFigures) float64 { return f.First }),
		compared("round trip", "ms", 5, loaded, func(f kernelFigures) float64 { return median(f.Trips) }),
		compared("memory", "MB", 3, shared, func(f kernelFigures) float64 { return f.megabytes }),
	}, nil
}

func (f *kernelFigures) measure(ctx context.Context, s *server, trips, load int) error {
	start := time.Now()
	var created struct{ ID string }
	if err := s.call(ctx, http.MethodPost, "/api/flint/sessions", `{"agent":"rlm","sandbox":"native"}`, &created); err != nil {
		return err
	}
	run := func(code, want string) error {
		var got struct {
			Result string
			Error  json.RawMessage
		}
		err := s.call(ctx, http.MethodPost, "/api/flint/sessions/"+created.ID+"/kernel", `{"code":`+quote(code)+`}`, &got)
		if err == nil && got.Result != want {
			err = fmt.Errorf("%s gave %q and the error %s", code, got.Result, got.Error)
		}
		return err
	}
	roundTrips := func() (times []float64, err error) {
		for n := 0; n < trips && err == nil; n++ {
			start := time.Now()
			err = run(fmt.Sprint("x + ", n), fmt.Sprint(n+1))
			times = append(times, milliseconds(time.Since(start)))
		}
		return times, err
	}
	err := run("x = 1; x", "1")
	if f.First = milliseconds(time.Since(start)); err != nil {
		return err
	}
	if f.Trips, err = roundTrips(); err != nil {
		return err
	}
	time.Sleep(saveTime)
	var server usage
	all, err := usageOf(s.cmd.Process.Pid)
	if err := errors.Join(err, server.add(s.cmd.Process.Pid)); err != nil {
		return err
	}
	f.megabytes = (float64(all.memoryBytes) - float64(server.memoryBytes)) / 1e6
	f.shared = (float64(all.sharedBytes) - float64(server.sharedBytes)) / 1e6

	if err := run(fmt.Sprintf("data = [bytes([n %% 256]) * 1_000_000 for n in range(%d)]; len(data)", load), fmt.Sprint(load)); err != nil {
		return err
	}
	time.Sleep(saveTime)
	loaded, err := roundTrips()
	f.loaded = median(loaded)
	return err
}

// installIpykernel returns a virtual environment that also holds the measuring script.
func (b *bench) installIpykernel(ctx context.Context) (string, error) {
	dir := filepath.Join(b.cache, "ipykernel-"+ipykernelVersion)
	stamp := filepath.Join(dir, ".installed")
	if err := copyPeerFiles("peers/ipykernel", dir); err != nil {
		return "", err
	}
	if _, err := os.Stat(stamp); err == nil {
		return dir, nil
	}
	fmt.Fprintln(os.Stderr, "installing ipykernel in", dir)
	if _, err := output(exec.CommandContext(ctx, systemPython, "-m", "venv", dir)); err != nil {
		return "", err
	}
	// pip keeps the user's environment, which says where the registry is. Wheels run no code as they install.
	if _, err := output(exec.CommandContext(ctx, dir+"/bin/pip", "install", "--only-binary=:all:", "--disable-pip-version-check", "ipykernel=="+ipykernelVersion+".*")); err != nil {
		return "", err
	}
	return dir, os.WriteFile(stamp, nil, 0o644)
}

func (b *bench) measureIpykernel(ctx context.Context, dir string, trips int) (f kernelFigures, err error) {
	cmd := b.command(ctx, b.scratch, nil, dir+"/bin/python", dir+"/measure.py", fmt.Sprint(trips))
	var log tool.Capture
	cmd.Stderr, cmd.WaitDelay = &log, time.Second
	stdin, stdout, err := startPiped(cmd)
	if err != nil {
		return f, err
	}
	var kernel usage
	if err = json.NewDecoder(stdout).Decode(&f); err == nil {
		kernel, err = usageOf(f.PID)
	}
	f.megabytes = float64(kernel.memoryBytes) / 1e6
	if err := errors.Join(err, stdin.Close(), cmd.Wait()); err != nil {
		return f, fmt.Errorf("ipykernel: %w\n%s", err, tail(log.String()))
	}
	return f, nil
}
