package schema

import (
	"io"

	"flint.example/flint/internal/problem"
)

// MaxValues bounds a JSON message from outside, as each of its values takes a hundred times its bytes
// once it is decoded.
const MaxValues = 1_000_000

// Values counts those of raw, and takes no memory. An empty list or object counts twice.
func Values(raw []byte) int {
	var c counter
	for _, b := range raw {
		c.add(b)
	}
	return c.values + 1
}

// Wider reports whether raw has more than MaxValues values.
func Wider(raw []byte) bool { return len(raw) > MaxValues && Values(raw) > MaxValues }

// Narrow passes on JSON messages, one after another, and fails within one that has more than MaxValues values.
func Narrow(messages io.ReadCloser) io.ReadCloser { return &narrow{ReadCloser: messages} }

// NarrowEvents is Narrow for server-sent events.
func NarrowEvents(events io.ReadCloser) io.ReadCloser {
	return &narrow{ReadCloser: events, events: true}
}

type narrow struct {
	io.ReadCloser
	counter
	// An event ends at a blank line, whatever brackets it has. inLine says that this line is not one.
	events, inLine bool
}

func (r *narrow) Read(p []byte) (int, error) {
	n, err := r.ReadCloser.Read(p)
	for i, b := range p[:n] {
		if r.values >= MaxValues {
			return i, problem.New(problem.TooLarge, "a message has more than %d JSON values", MaxValues)
		}
		switch r.add(b); {
		case !r.events && r.depth <= 0, r.events && b == '\n' && !r.inLine:
			r.counter = counter{}
		case b == '\n':
			r.inLine, r.quoted, r.escaped = false, false, false
		case b != '\r':
			r.inLine = true
		}
	}
	return n, err
}

// counter counts the values within JSON text.
type counter struct {
	values, depth   int
	quoted, escaped bool
}

func (c *counter) add(b byte) {
	switch {
	case c.escaped:
		c.escaped = false
	case b == '\\':
		c.escaped = true
	case b == '"':
		c.quoted = !c.quoted
	case c.quoted:
	case b == ',':
		c.values++
	case b == '[' || b == '{':
		c.values, c.depth = c.values+1, c.depth+1
	case b == ']' || b == '}':
		c.depth--
	}
}
