package session_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"flint.example/flint/internal/journal"
	"flint.example/flint/internal/model"
	"flint.example/flint/internal/model/modeltest"
	"flint.example/flint/internal/problem"
	"flint.example/flint/internal/proof"
	"flint.example/flint/internal/session"
	"flint.example/flint/internal/session/sessiontest"
)

func exportOfTwoTurns(t *testing.T) (lines []string) {
	r := sessiontest.Start(t, sessiontest.Config{Script: sessiontest.Obey})
	info, err := r.Create(r.Ctx, session.NewOptions{}, "")
	check(t, err)
	for _, text := range []string{"echo '<pay> 10'", "echo two"} {
		receipt, err := r.Send(r.Ctx, info.ID, session.Message{Text: text}, "")
		check(t, err)
		_, err = r.Wait(r.Ctx, info.ID, receipt)
		check(t, err)
	}
	var export strings.Builder
	check(t, r.WriteRecord(r.Ctx, info.ID, &export))
	return slices.Collect(strings.Lines(export.String()))
}

func readLines(lines []string) (*proof.Report, error) {
	return proof.Read(strings.NewReader(strings.Join(lines, "")), func(*proof.Line) error { return nil })
}

func TestAnyChangeToAnExportIsFoundAndPlaced(t *testing.T) {
	lines := exportOfTwoTurns(t)
	saved := "\ufeff" + strings.ReplaceAll(strings.Join(lines, ""), "\n", "\r\n\r\n")
	if report, err := readLines([]string{saved}); err != nil || report.Turns != 2 || report.Head.Seq != int64(len(lines)) || len(report.Keys) != 1 {
		t.Fatalf("the export gives %+v, %v", report, err)
	}
	refused := func(how string, at int, changed []string) {
		t.Helper()
		if _, err := readLines(changed); problem.CodeOf(err) != journal.Damaged || !strings.Contains(err.Error()+" ", fmt.Sprintf("event %d ", at)) {
			t.Errorf("%s at event %d gives: %v", how, at, err)
		}
	}
	for i, line := range lines {
		for pattern, replacement := range map[string]string{
			`"body":\{("?)`: `"body":{"x":1,$1`, `"time":"2`: `"time":"3`, `Z","digest"`: `0001Z","digest"`, `"principal":"`: `"principal":"x`,
			`"type":"`: `"type":"x`, `"version":1`: `"version":2`, `^\{`: `{"body":{},`, `"seq":`: `"Seq":`, `,"seal":\{.*?\}`: ``, `"session":"`: `"session":"x`,
		} {
			if at := regexp.MustCompile(pattern).FindStringSubmatchIndex(line); at != nil {
				edited := line[:at[0]] + string(regexp.MustCompile(pattern).ExpandString(nil, replacement, line, at)) + line[at[1]:]
				refused("editing "+pattern, i+1, slices.Replace(slices.Clone(lines), i, i+1, edited))
			}
		}
		refused("dropping", i+1, slices.Delete(slices.Clone(lines), i, i+1))
		refused("cutting", i+1, lines[:i])
		if i > 0 {
			refused("swapping", i, slices.Replace(slices.Clone(lines), i-1, i+1, line, lines[i-1]))
		}
	}
	if _, err := readLines(append(lines, lines[0])); problem.CodeOf(err) != journal.Damaged {
		t.Errorf("a line after the end gives: %v", err)
	}
}

func TestDeepArgumentsLeaveTheLogReadable(t *testing.T) {
	// encoding/json reads these arguments, but not an event around them.
	deep := `{"command":"true","x":` + strings.Repeat("[", 9998) + strings.Repeat("]", 9998) + "}"
	u := start(t, config{Script: func(ctx context.Context, req *model.Request) turn {
		if len(req.Messages) == 1 {
			return turn{Calls: []modeltest.Call{{Name: "bash", Arguments: deep}}}
		}
		return sessiontest.Obey(ctx, req)
	}}, session.NewOptions{})
	contains(t, u.say("go").Text, "nest more than 200 deep")
	var export strings.Builder
	check(t, u.WriteRecord(u.Ctx, u.id, &export))
	must(readLines([]string{export.String()}))(t)
}

func TestARewrittenChainFailsAtTheSignature(t *testing.T) {
	var head journal.Head
	var forged []string
	for _, text := range exportOfTwoTurns(t) {
		var line proof.Line
		check(t, json.Unmarshal([]byte(text), &line))
		line.Body = bytes.ReplaceAll(line.Body, []byte("echo two"), []byte("echo ten"))
		head.Append(&line.Event)
		line.Hash = head.Hash
		raw, err := json.Marshal(line)
		check(t, err)
		forged = append(forged, string(raw)+"\n")
	}
	if _, err := readLines(forged); err == nil || !regexp.MustCompile(`signature on event \d+ does not match.* from \d\d on`).MatchString(err.Error()) {
		t.Fatalf("the second turn was rewritten, which gives: %v", err)
	}
}
