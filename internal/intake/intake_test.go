package intake_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"flint.example/flint/internal/intake"
)

func TestATimeoutStandsStillWhileItsCallWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		group, late, start := intake.NewGroup(), errors.New("late"), time.Now()
		first, leave := context.WithTimeout(t.Context(), time.Hour)
		defer leave()
		second, stop := intake.WithTimeout(group.Join(t.Context()), time.Minute, late)
		defer stop()
		time.Sleep(time.Second)
		if err := errors.Join(intake.Wait(group.Join(first), 9<<20), intake.Wait(second, 9<<20)); err != nil {
			t.Fatal(err)
		}
		<-second.Done()
		if took := time.Since(start); took != time.Hour+59*time.Second || !errors.Is(context.Cause(second), late) {
			t.Errorf("it ended after %s: %v", took, context.Cause(second))
		}
	})
}
