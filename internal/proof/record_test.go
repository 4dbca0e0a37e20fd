package proof_test

import (
	"io"
	"strings"
	"testing"

	"flint.example/flint/internal/journal"
	"flint.example/flint/internal/problem"
	"flint.example/flint/internal/proof"
)

// endless repeats a text for ever.
type endless string

func (e endless) Read(p []byte) (int, error) { return copy(p, e), nil }

func TestAnEndlessLineIsRefused(t *testing.T) {
	_, err := proof.Read(io.MultiReader(strings.NewReader(`{"body":"`), endless(strings.Repeat("x", 4096))), nil)
	if problem.CodeOf(err) != journal.Damaged || !strings.Contains(err.Error(), "event 1 of the export cannot be read: its line is longer than 256 MiB") {
		t.Errorf("got %v", err)
	}
}
