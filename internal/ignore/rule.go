package ignore

import (
	"bytes"
	"strings"
)

// A rule takes forty times its bytes or more, so only the first maxRules of a file count, and no line
// that is longer than maxRuleBytes.
const maxRules, maxRuleBytes = 100_000, 4 << 10

// rule is one line of a file of rules.
type rule struct {
	// first and last hold the bytes that a matching name can start and end with, which rules out
	// most names at once.
	first, last      byteSet
	negated, dirOnly bool
	// name matches the entry's own name, and folders those between the rule's file and the entry.
	name    glob
	folders []segment
}

// segment matches one folder's name or, for **, any number of folders.
type segment struct {
	glob
	deep bool
}

func parse(text []byte) []rule {
	if len(text) >= MaxFileBytes {
		// The start of a rule may name far more than the whole does.
		text = text[:bytes.LastIndexByte(text[:MaxFileBytes], '\n')+1]
	}
	var rules []rule
	for line := range strings.SplitSeq(strings.TrimPrefix(string(text), "\ufeff"), "\n") {
		if len(rules) == maxRules {
			break
		} else if len(line) > maxRuleBytes {
			continue
		}
		if r, ok := parseRule(strings.TrimSuffix(line, "\r")); ok {
			rules = append(rules, r)
		}
	}
	return rules
}

// parseRule reports false for a line that can match nothing: a comment, a blank or a broken pattern.
func parseRule(line string) (r rule, ok bool) {
	if strings.HasPrefix(line, "#") {
		return r, false
	}
	line, r.negated = strings.CutPrefix(trimSpaces(line), "!")
	line, r.dirOnly = strings.CutSuffix(line, "/")
	anchored := strings.Contains(line, "/")
	segments, ok := compile(strings.TrimPrefix(line, "/"))
	if !ok {
		return r, false
	}
	final := segments[len(segments)-1]
	r.name, r.folders = final.glob, segments[:len(segments)-1]
	if len(r.name) == 0 {
		return r, false
	}
	if !anchored || final.deep {
		r.folders = append(r.folders, segment{deep: true})
	}
	r.first, r.last = r.name[0].bytes, r.name[len(r.name)-1].bytes
	return r, true
}

// trimSpaces drops the trailing spaces that no backslash protects.
func trimSpaces(line string) string {
	trimmed := strings.TrimRight(line, " ")
	backslashes := len(trimmed) - len(strings.TrimRight(trimmed, `\`))
	if backslashes%2 == 1 && len(trimmed) < len(line) {
		return line[:len(trimmed)+1]
	}
	return trimmed
}

func (r *rule) matches(folders []string, name string) bool {
	return r.name.matches(name) && wildcard(len(r.folders), len(folders),
		func(p int) bool { return r.folders[p].deep },
		func(p, i int) bool { return r.folders[p].matches(folders[i]) })
}
