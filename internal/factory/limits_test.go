package factory_test

import (
	"fmt"
	"testing"

	"flint.example/flint/internal/factory"
)

func TestResultsAreBoundedTogether(t *testing.T) {
	f := start(t, config{})
	// A NUL takes six bytes as JSON.
	const machine = "states:\n  a: {foreach: 1..3, maxParallel: 1, run: head -c 2000000 /dev/zero, onFailure: continue}\noutputs: '[map(a.items, .status), a.error]'"
	f.expect(f.begin(machine, factory.Options{}), factory.Done, `["done","done","failed"]`, "larger than 32 MiB")
}

func TestAResultWithoutRoomIsNotMadeAgain(t *testing.T) {
	f := start(t, config{})
	const machine = `states:
  a: {retries: 2, run: echo x >> effects; head -c 6000000 /dev/zero, onFailure: continue}
  b: {needs: [a], when: a.status == "failed", run: cat effects}
outputs: trim(b.text)`
	f.expect(f.begin(machine, factory.Options{}), factory.Done, `"x"`)
}

func TestMarkupCountsAsItIs(t *testing.T) {
	f := start(t, config{})
	const machine = "states:\n  a: {run: yes '<<<<<<<<<' | head -c 7000000}\noutputs: len(a.text)"
	f.expect(f.begin(machine, factory.Options{}), factory.Done, "6999999")
}

func TestAValueIsBoundedAsAWhole(t *testing.T) {
	f := start(t, config{})
	machine := "states:\n  a: {run: head -c 1000000 /dev/zero}\noutputs:\n"
	f.expect(f.begin(machine+"  map(1..12, a.text)", factory.Options{}), factory.Failed, "in `map(1..12, a.text)`: it is larger than 64 MiB")
	for i := range 12 {
		machine += fmt.Sprintf("  copy%d: a.text\n", i)
	}
	f.expect(f.begin(machine, factory.Options{}), factory.Failed, "larger than 64 MiB")
}

func TestTheOutputOfCommandsAtWorkIsBoundedTogether(t *testing.T) {
	f := start(t, config{})
	// None ends by itself, so the third has no room.
	const machine = "states:\n  a: {foreach: 1..3, run: head -c 12000000 /dev/zero; sleep 20}"
	f.expect(f.begin(machine, factory.Options{}), factory.Failed, "more than 32 MiB together")
}
