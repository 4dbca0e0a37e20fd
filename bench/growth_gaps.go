//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
)

// printGaps counts the routes, commands and tools that the product names, and lists those that no timing covers.
func (s *stage) printGaps(ctx context.Context, timings []timing) error {
	var api struct{ Paths map[string]map[string]any }
	var offered struct{ Items []struct{ Name string } }
	commands, err := s.commandsUnder(ctx, "flint")
	if err := errors.Join(err, s.call(ctx, http.MethodGet, "/openapi.json", "", &api), s.call(ctx, http.MethodGet, apiPrefix+"/tools", "", &offered)); err != nil {
		return err
	}
	var routes, tools, texts []string
	for path, methods := range api.Paths {
		for method := range methods {
			routes = append(routes, strings.ToUpper(method)+" "+path)
		}
	}
	for _, t := range offered.Items {
		tools = append(tools, t.Name)
	}
	for _, t := range timings {
		if m := requestForm.FindStringSubmatch(t.text); m != nil {
			t.text = m[1] + " " + fullPath(m[2])
		}
		texts = append(texts, t.text)
	}
	parameter := regexp.MustCompile(`\{\w+\}`)
	printGap("routes", routes, texts, func(route string) string {
		return "^" + parameter.ReplaceAllString(strings.Replace(route, "{path}", ".+", 1), "[^/]+") + `(\?|$)`
	})
	printGap("commands", commands, texts, func(command string) string { return `\b` + command + "( |$)" })
	printGap("tools", tools, texts, func(name string) string { return `^tool \S+ (` + name + ` |python .*\b` + name + `\()` })
	return nil
}

func printGap(kind string, names, texts []string, pattern func(name string) string) {
	left := slices.DeleteFunc(slices.Sorted(slices.Values(names)), func(name string) bool {
		return slices.ContainsFunc(texts, regexp.MustCompile(pattern(name)).MatchString)
	})
	fmt.Printf("\nTimed: %d of %d %s.", len(names)-len(left), len(names), kind)
	if len(left) > 0 {
		fmt.Printf(" Not timed: `%s`.", strings.Join(left, "`, `"))
	}
	fmt.Println()
}

// commandsUnder returns the commands without subcommands at or below one, as its help lists them.
func (s *stage) commandsUnder(ctx context.Context, command string) (leaves []string, err error) {
	var help strings.Builder
	if err := s.shell(ctx, command+" --help", &help); err != nil || !strings.Contains(help.String(), command+" [command]") {
		return []string{command}, err
	}
	_, lists, _ := strings.Cut(help.String(), "Usage:")
	for _, m := range regexp.MustCompile(`(?m)^  ([a-z][a-z-]*) +[A-Z]`).FindAllStringSubmatch(lists, -1) {
		below, err := s.commandsUnder(ctx, command+" "+m[1])
		if err != nil {
			return nil, err
		}
		leaves = append(leaves, below...)
	}
	return leaves, nil
}
