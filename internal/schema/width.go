package schema

// MaxValues bounds a JSON message from outside, as each of its values takes a hundred times its bytes
// once it is decoded. An empty list or object counts twice.
const MaxValues = 1_000_000

// Wider reports whether raw has more than MaxValues values. It takes no memory.
func Wider(raw []byte) bool {
	if len(raw) <= MaxValues {
		return false
	}
	var c counter
	for _, b := range raw {
		c.add(b)
	}
	return c.over()
}

// counter counts the values of JSON text, but for the outermost.
type counter struct {
	values          int
	quoted, escaped bool
}

func (c *counter) over() bool { return c.values >= MaxValues }

func (c *counter) add(b byte) {
	switch {
	case c.escaped:
		c.escaped = false
	case b == '\\':
		c.escaped = true
	case b == '"':
		c.quoted = !c.quoted
	case !c.quoted && (b == ',' || b == '[' || b == '{'):
		c.values++
	}
}
