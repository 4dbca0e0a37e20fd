package schema_test

import (
	"io"
	"strings"
	"testing"

	"flint.example/flint/internal/problem"
	"flint.example/flint/internal/schema"
)

func TestValuesAreCountedForEachMessage(t *testing.T) {
	list := func(n int, comma string) string { return "[" + strings.Repeat("0"+comma, n-2) + "0]" }
	most := list(schema.MaxValues, ",")
	for name, c := range map[string]struct {
		narrow  func(io.ReadCloser) io.ReadCloser
		text    string
		refused bool
	}{
		"lines at the limit":     {schema.Narrow, most + "\n" + most, false},
		"commas in a string":     {schema.Narrow, `["\"` + most + most + `"]`, false},
		"one value more":         {schema.Narrow, list(schema.MaxValues+1, ","), true},
		"a message of lines":     {schema.Narrow, list(schema.MaxValues+1, ",\n\n"), true},
		"events at the limit":    {schema.NarrowEvents, "data: " + most + "\r\n\r\n: [\"\n\ndata: " + most, false},
		"an event of many lines": {schema.NarrowEvents, ": \"\ndata: " + list(schema.MaxValues+1, ",\ndata: "), true},
	} {
		_, err := io.Copy(io.Discard, c.narrow(io.NopCloser(strings.NewReader(c.text))))
		if (err != nil) != c.refused || err != nil && problem.CodeOf(err) != problem.TooLarge {
			t.Errorf("%s gives %v", name, err)
		}
	}
}
