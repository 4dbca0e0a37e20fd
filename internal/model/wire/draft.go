package wire

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"strings"

	"flint.example/flint/internal/model"
)

// maxReply bounds what is kept of a reply, and maxBlocks its parts. The longest that models write are far shorter.
const maxReply, maxBlocks = 8 << 20, 4096

// Kind is what a block of a reply holds.
type Kind int

// The kinds of block.
const (
	Text Kind = iota
	Reasoning
	Call
)

// Block is one part of a reply while it streams.
type Block struct {
	Kind Kind
	// ID and Name are a call's.
	ID, Name string
	// Opaque becomes the part's.
	Opaque json.RawMessage
	// Body is the text, the reasoning or a call's arguments.
	Body strings.Builder
}

// Draft is a reply while it streams.
type Draft struct {
	// Stop is set once the reply is whole. A stream that ends without it has failed.
	Stop  model.Stop
	Usage model.Usage
	// Done says that no event follows.
	Done bool
	// EndsAtDone lets the [DONE] event complete a reply that never gave a stop reason.
	EndsAtDone bool
	// Seal, if set, runs after the last event.
	Seal func()
	// Aside counts the bytes that the decoder has collected outside the blocks.
	Aside int

	blocks []*Block
	byKey  map[blockKey]*Block
	deltas []model.Chunk
}

type blockKey struct {
	kind  Kind
	index int64
}

// Add starts a block.
func (d *Draft) Add(kind Kind) *Block {
	b := &Block{Kind: kind}
	d.blocks = append(d.blocks, b)
	return b
}

// At returns the block that the provider numbers index, and starts it if it is new.
func (d *Draft) At(kind Kind, index int64) *Block {
	key := blockKey{kind, index}
	if d.byKey == nil {
		d.byKey = map[blockKey]*Block{}
	}
	if d.byKey[key] == nil {
		d.byKey[key] = d.Add(kind)
	}
	return d.byKey[key]
}

// Write extends a block, and passes text and reasoning on to the caller.
func (d *Draft) Write(b *Block, delta string) {
	b.Body.WriteString(delta)
	switch {
	case delta == "":
	case b.Kind == Text:
		d.deltas = append(d.deltas, model.Chunk{Text: delta})
	case b.Kind == Reasoning:
		d.deltas = append(d.deltas, model.Chunk{Reasoning: delta})
	}
}

// size returns the bytes that a draft holds.
func (d *Draft) size() int {
	size := d.Aside
	for _, b := range d.blocks {
		size += b.Body.Len() + len(b.Opaque) + len(b.ID) + len(b.Name)
	}
	return size
}

// excess returns the failure of a draft that is past its limits, or nil.
func (d *Draft) excess() *model.Error {
	if d.size() <= maxReply && len(d.blocks) <= maxBlocks {
		return nil
	}
	return &model.Error{Kind: model.ErrRejected, Message: fmt.Sprintf("the reply is past the limit of %d MiB or %d parts", maxReply>>20, maxBlocks)}
}

func (d *Draft) reply(author string, tools []model.Tool) *model.Reply {
	if d.Seal != nil {
		d.Seal()
	}
	msg := &model.Message{Role: model.Assistant, Model: author, Parts: make([]model.Part, 0, len(d.blocks))}
	ids := map[string]bool{}
	for i, b := range d.blocks {
		part := model.Part{Opaque: b.Opaque}
		switch body := b.Body.String(); {
		case b.Kind == Call:
			// A clone lets go of the event that the string was cut from.
			id, name := strings.Clone(b.ID), strings.Clone(toolName(b.Name, tools))
			if id == "" || ids[id] {
				id = rand.Text()[:callIDLength]
			}
			ids[id] = true
			part.Call = model.NewCall(id, name, body, d.Stop == model.StopLength && i == len(d.blocks)-1)
			if d.Stop == model.StopRefusal {
				part.Call.Arguments = json.RawMessage("{}")
				part.Call.Invalid = cmp.Or(part.Call.Invalid, "the provider withdrew the reply")
			}
		case b.Kind == Reasoning && (body != "" || b.Opaque != nil):
			part.Reasoning = &model.Reasoning{Text: body}
		case body != "":
			part.Text = body
		default:
			continue
		}
		msg.Parts = append(msg.Parts, part)
	}
	stop := d.Stop
	if stop == model.StopEnd && len(ids) > 0 {
		stop = model.StopTools
	}
	return &model.Reply{Message: msg, Stop: stop, Usage: d.Usage}
}
