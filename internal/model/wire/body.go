package wire

import (
	"io"
	"net"
	"slices"

	"flint.example/flint/internal/model"
)

var (
	comma     = []byte(",")
	closeList = []byte("]}")
)

// body is a request in pieces, most of them cached. They are never joined in memory.
type body [][]byte

func (b *body) add(pieces ...[]byte) { *b = append(*b, pieces...) }

func (b *body) list(items [][]byte) {
	for i, item := range items {
		if i > 0 {
			b.add(comma)
		}
		b.add(item)
	}
}

// reopen takes the closing brace off the object that ends the body, and adds more to it.
func (b *body) reopen(more string) {
	last := &(*b)[len(*b)-1]
	*last = (*last)[:len(*last)-1]
	b.add([]byte(more))
}

func (b body) size() (n int64) {
	for _, piece := range b {
		n += int64(len(piece))
	}
	return n
}

func (b body) open() (io.ReadCloser, error) {
	buffers := net.Buffers(slices.Clone(b))
	return io.NopCloser(&buffers), nil
}

func (c *Client) body(req *model.Request, options []byte, turns []history) body {
	const piecesPerMessage, piecesPerTool = 4, 2
	b := make(body, 0, piecesPerMessage*(len(req.Messages)+2)+piecesPerTool*len(req.Tools))
	b.add(options)
	b.reopen(",")
	c.addTools(&b, req.Tools)
	b.add([]byte(`"` + c.layout.Messages + `":[`))
	if c.layout.SystemMessage && req.System != "" {
		b.add(c.encodeSystem(req.System))
		if len(turns) > 0 {
			b.add(comma)
		}
	}
	c.addTurns(&b, turns)
	b.add(closeList)
	return b
}

// systemMessage is a system prompt with its encoding.
type systemMessage struct {
	text    string
	encoded []byte
}

// encodeSystem keeps the latest prompt, which a session's steps and an agent's sessions mostly share.
func (c *Client) encodeSystem(text string) []byte {
	last := c.system.Load()
	if last == nil || last.text != text {
		last = &systemMessage{text, c.dialect.Content(System, []model.Part{{Text: text}})[0].JSON()}
		c.system.Store(last)
	}
	return last.encoded
}

func (c *Client) addTurns(b *body, turns []history) {
	openUser, openAssistant := []byte(c.layout.OpenUser), []byte(c.layout.OpenAssistant)
	var items [][]byte
	var before history
	for i, turn := range turns {
		if i > 0 {
			b.add(comma)
		}
		items = turn.appendResults(items[:0], before)
		results := len(items)
		for _, e := range turn {
			items = append(items, e.content...)
		}
		if c.layout.Bridge != "" && 0 < results && results < len(items) {
			items = slices.Insert(items, results, []byte(c.layout.Bridge))
		}
		user, open := turn[0].source.Role == model.User, openAssistant
		if user {
			open = openUser
		}
		if len(open) > 0 {
			b.add(open)
		}
		b.list(items)
		// The earlier mark is where the previous request wrote the cache, however long this turn is.
		if c.layout.CacheMark != "" && user && i >= len(turns)-3 {
			b.reopen("," + c.layout.CacheMark + "}")
		}
		if len(open) > 0 {
			b.add(closeList)
		}
		before = turn
	}
}
