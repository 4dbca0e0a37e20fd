//go:build linux

package main

import (
	"embed"
	"fmt"
	"io/fs"
	"regexp"
	"strconv"
	"strings"
)

//go:embed growth
var growthFiles embed.FS

// action is a line of a scene. growth/README.md has the notation.
type action struct {
	when, text string
	// until is what the output must hold.
	until string
	// variable takes the output, or its JSON field at path.
	variable, path string
	// place is the file and line.
	place string
}

// readScenes returns the paragraphs of the scripts, in the order of their names.
func readScenes() (scenes [][]action, err error) {
	names, err := fs.Glob(growthFiles, "growth/*.txt")
	form := regexp.MustCompile(`^(?:(once|each|untimed) )?(.+?)(?: \.\.\. (.+?))?(?: => ([A-Z]+) ?(\S*))?$`)
	for _, name := range names {
		script, err := growthFiles.ReadFile(name)
		if err != nil {
			return nil, err
		}
		var scene []action
		for i, text := range strings.Split(string(script)+"\n", "\n") {
			if m := form.FindStringSubmatch(text); m != nil && text[0] != '#' {
				scene = append(scene, action{m[1], m[2], m[3], m[4], m[5], fmt.Sprintf("%s:%d", name, i+1)})
			} else if text == "" && scene != nil {
				scenes, scene = append(scenes, scene), nil
			}
		}
	}
	return scenes, err
}

var placeholder = regexp.MustCompile(`«\d+ [^»]*»|\$[A-Z]+`)

// fill replaces the placeholders of an action's text, for a size and the number of a repetition.
func fill(text string, n, i int, variables map[string]string) string {
	text = strings.NewReplacer("#", strconv.Itoa(i), "~", strconv.Itoa(i/4)).Replace(text)
	return placeholder.ReplaceAllStringFunc(text, func(found string) string {
		if value, ok := variables[found[1:]]; ok {
			return value
		} else if found[0] == '$' {
			return found
		}
		count, piece, _ := strings.Cut(strings.Trim(found, "«»"), " ")
		times, _ := strconv.Atoi(count) // The pattern lets only digits through.
		var repeated strings.Builder
		for j := range times * n {
			repeated.WriteString(strings.ReplaceAll(piece, "%", strconv.Itoa(j)))
		}
		return repeated.String()
	})
}
