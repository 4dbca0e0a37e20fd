package chat

import (
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"

	"flint.example/flint/internal/model/wire"
)

// The two fields in which servers expect their reasoning back.
const (
	reasoningField = "reasoning_content"
	detailsField   = "reasoning_details"
)

// reasoning collects what a reply's reasoning needs in order to be replayed.
type reasoning struct {
	inField bool
	details []*detail
}

// detail is one entry of OpenRouter's reasoning_details, joined from its deltas.
type detail struct {
	fields wire.Object
	// text is the value of textField, the one field that arrives in pieces.
	textField string
	text      strings.Builder
}

// entryBytes is roughly what a detail, or one of its fields, takes besides its text.
const entryBytes = 64

// add returns by about how many bytes the details have grown.
func (r *reasoning) add(delta gjson.Result) (grown int) {
	if !r.continues(delta) {
		grown += entryBytes
		r.details = append(r.details, &detail{fields: wire.Object{}})
	}
	last := r.details[len(r.details)-1]
	for key, value := range delta.ForEach {
		switch {
		case key.Str == "text" || key.Str == "summary":
			last.textField = key.Str
			last.text.WriteString(value.Str)
			grown += len(value.Str)
		case value.Str != "":
			if last.fields[key.Str] != value.Str {
				grown += entryBytes + len(key.Str) + len(value.Str)
			}
			last.fields[key.Str] = value.Str
		case key.Str == "index":
			last.fields[key.Str] = value.Int()
		}
	}
	return grown
}

func (r *reasoning) continues(delta gjson.Result) bool {
	if len(r.details) == 0 {
		return false
	}
	last := r.details[len(r.details)-1].fields
	index, _ := last["index"].(int64)
	return last["type"] == delta.Get("type").Str && index == delta.Get("index").Int() &&
		last["data"] == nil && last["signature"] == nil
}

// opaque returns nil if there is nothing to replay.
func (r *reasoning) opaque() json.RawMessage {
	var details []wire.Object
	for _, d := range r.details {
		// Claude refuses a thinking block that was cut off before its signature.
		if d.fields["format"] == "anthropic-claude-v1" && d.fields["signature"] == nil && d.fields["data"] == nil {
			continue
		}
		if d.textField != "" {
			d.fields[d.textField] = d.text.String()
		}
		details = append(details, d.fields)
	}
	o := wire.Object{}
	wire.Optional(o, reasoningField, r.inField)
	if details != nil {
		o[detailsField] = details
	}
	if len(o) == 0 {
		return nil
	}
	return o.JSON()
}
