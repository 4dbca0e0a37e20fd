//go:build linux

// Bench runs Flint beside its peers on the same work, checks that both gave the right answer, and
// prints a Markdown table of medians, ratios and targets:
//
//	go run ./bench [-only ROW,…] [-runs N] [-small] [-chart FILE] [-flint FILE]
//
// It needs Linux, git, jq, Node 22 or later with npm, and /usr/bin/python3 with venv. The rows
// create, exec, idle and floors need root, runc and runsc. It installs the peers into the user's
// cache folder, and all traffic after that stays on loopback. Flint runs with its defaults. The rows
// growth and cluster run only when they are named: growth/README.md says what the first needs, and
// cluster needs PostgreSQL and SeaweedFS.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// rowTimeout bounds one run of a row, on both sides.
const rowTimeout = 5 * time.Minute

// row is one comparison, which gives one or more lines of the table.
type row struct {
	name string
	// runs is how often each side is measured unless -runs says otherwise.
	runs    int
	measure func(ctx context.Context, b *bench, runs int) ([]line, error)
}

var rows = []row{
	{"native", 11, oneShotNative},
	{"virtual", 11, oneShotVirtual},
	{"step", 3, cpuPerStep},
	{"step200", 1, cpuAtStep200},
	{"memory", 1, memoryWhileWaiting},
	{"restart", 1, restart},
	{"shell", 3, shellWorkloads},
	{"snapshot", 11, snapshotAfterOneChange},
	{"kernel", 5, pythonKernel},
	{"counter", 3, durableCounter},
}

func main() {
	rows = append(append(rows, sandboxRows...), floorsRow)
	var names []string
	for _, r := range rows {
		names = append(names, r.name)
	}
	only := flag.String("only", strings.Join(names, ","), "the `rows` to run")
	runs := flag.Uint("runs", 0, "how often to measure each side (default: from 1 to 11, by row)")
	small := flag.Bool("small", false, "shrink the work, to check that the rows run")
	chartFile := flag.String("chart", "", "also draw the ratios and targets in this SVG `file`")
	binary := flag.String("flint", "", "measure this `file` in place of a new build")
	flag.Parse()
	rows, names = append(rows, clusterRow, growthRow), append(names, clusterRow.name, growthRow.name)
	var chosen []row
	for name := range strings.SplitSeq(*only, ",") {
		i := slices.Index(names, strings.TrimSpace(name))
		if i < 0 {
			fmt.Fprintf(os.Stderr, "bench: there is no row %q; the rows are %s\n", name, strings.Join(names, ", "))
			os.Exit(2)
		}
		chosen = append(chosen, rows[i])
	}
	if err := run(chosen, int(*runs), *small, *chartFile, *binary); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// run goes on after a row that fails, so that one fault does not cost the whole table.
func run(chosen []row, runs int, small bool, chartFile, binary string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	b, err := newBench(ctx, small)
	if err != nil {
		return err
	}
	defer os.RemoveAll(b.scratch)
	if binary != "" {
		b.flint = func() (string, error) { return filepath.Abs(binary) }
	}
	var table []line
	var failures []error
	for _, r := range chosen {
		n, start := cmp.Or(runs, r.runs), time.Now()
		rowCtx, cancel := context.WithTimeout(ctx, time.Duration(n)*rowTimeout)
		lines, err := r.measure(rowCtx, b, n)
		cancel()
		fmt.Fprintf(os.Stderr, "%s took %v\n", r.name, time.Since(start).Round(time.Second))
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", r.name, err))
			continue
		}
		table = append(table, lines...)
	}
	if len(table) > 0 {
		printTable(os.Stdout, table)
	}
	if len(table) > 0 && chartFile != "" {
		failures = append(failures, writeFile(chartFile, chart(table)))
	}
	fmt.Println("\n" + b.describe())
	return errors.Join(failures...)
}
