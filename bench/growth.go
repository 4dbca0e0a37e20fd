//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// growthRow has no peer, and prints a table of its own.
var growthRow = row{"growth", 3, growth}

// timing holds the samples of one action, on the small server and on the large one.
type timing struct {
	action
	samples [2][]float64
}

// best is the shortest sample, which other work on the machine has disturbed least.
func (t timing) best(side int) float64 { return slices.Min(t.samples[side]) }

func (t timing) factor() float64 { return t.best(1) / t.best(0) }

// growth plays the scenes in growth/ on a server and on one that holds ten times as much. It goes on after a scene that fails.
func growth(ctx context.Context, b *bench, runs int) ([]line, error) {
	n := b.size(80, 4)
	scenes, err := readScenes()
	if err != nil {
		return nil, err
	}
	return nil, b.onStage(ctx, n, func(ctx context.Context, small *stage) error {
		return b.onStage(ctx, 10*n, func(ctx context.Context, large *stage) error {
			var timings []timing
			var failures []error
			for _, scene := range scenes {
				timed, err := play(ctx, scene, runs, [2]*stage{small, large})
				if ctx.Err() != nil {
					return context.Cause(ctx)
				}
				timings, failures = append(timings, timed...), append(failures, err)
			}
			slices.SortStableFunc(timings, func(a, b timing) int { return cmp.Compare(b.factor(), a.factor()) })
			fmt.Printf("| Call | With %d of everything | With %d | Factor |\n|---|--:|--:|--:|\n", n, 10*n)
			for _, t := range timings {
				fmt.Printf("| `%.110s` | %s ms | %s ms | %.1f× |\n",
					strings.ReplaceAll(t.text, "|", `\|`), figure(t.best(0)), figure(t.best(1)), t.factor())
			}
			return errors.Join(append(failures, small.printGaps(ctx, timings))...)
		})
	})
}

// play sets a scene up, and times its rounds. The stages take turns, so that a busy spell hits both.
func play(ctx context.Context, scene []action, runs int, stages [2]*stage) ([]timing, error) {
	var round []timing
	for _, a := range scene {
		if a.when != "once" && a.when != "each" {
			round = append(round, timing{action: a})
			continue
		}
		for _, s := range stages {
			for i := 0; i == 0 || a.when == "each" && i < s.n; i++ {
				if _, err := s.perform(ctx, a, i); err != nil {
					return nil, err
				}
			}
		}
	}
	for i := range runs {
		for side, s := range stages {
			for j := range round {
				took, err := s.perform(ctx, round[j].action, s.n+i)
				if err != nil {
					return nil, err
				}
				round[j].samples[side] = append(round[j].samples[side], took)
			}
		}
	}
	return slices.DeleteFunc(round, func(t timing) bool { return t.when == "untimed" }), nil
}
