package snapshot_test

import (
	"fmt"
	"strings"
	"testing"

	"flint.example/flint/internal/problem"
	. "flint.example/flint/internal/vfs/vfstest"
)

func TestAnIntakeBoundsTheNamesThatItKeeps(t *testing.T) {
	in, err := open(t).Intake(t.Context())
	Must(t, err)
	defer in.Close()
	// The pages' entries are omitted ones, which name no object.
	wide := []byte("p")
	for range 1_000_001 {
		wide = append(wide, "\x01n\x03"...)
	}
	wantProblem(t, in.Add(wide), problem.Invalid, "more than a snapshot may hold")
	long := fmt.Appendf(nil, "p\xa0\x1f%s\x03", strings.Repeat("n", 4000))
	for i := 0; i < 20_000 && err == nil; i++ {
		err = in.Add(long)
	}
	wantProblem(t, err, problem.TooLarge, "more than 128 MiB")
}
