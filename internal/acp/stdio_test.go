package acp

import (
	"strings"
	"testing"
)

func TestRequestsWithoutAnAnswerAreBounded(t *testing.T) {
	const request, cancel = `{"id":1,"method":"session/list"}` + "\n", `{"method":"session/cancel"}` + "\n"
	var answers, passed strings.Builder
	w := &wire{out: &answers}
	w.read(strings.NewReader(strings.Repeat(request, maxOpen+1)+cancel), &passed)
	if passed.String() != strings.Repeat(request, maxOpen)+cancel || !strings.Contains(answers.String(), "256 requests have no answer yet") {
		t.Errorf("%d lines are passed on, and the answer is %s", strings.Count(passed.String(), "\n"), &answers)
	}
}
