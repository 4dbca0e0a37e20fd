package chat

import (
	"cmp"
	"encoding/json"

	"github.com/tidwall/gjson"

	"flint.example/flint/internal/model"
	"flint.example/flint/internal/model/wire"
)

type decoder struct {
	*wire.Draft
	reasoning reasoning
	// calls holds the latest call at each index; latest is the one that a delta without an index extends.
	calls   map[int64]*wire.Block
	latest  *wire.Block
	refused bool
}

func (*dialect) Decoder(draft *wire.Draft) func(gjson.Result) *model.Error {
	d := &decoder{Draft: draft, calls: map[int64]*wire.Block{}}
	draft.EndsAtDone = true
	draft.Seal = func() {
		if opaque := d.reasoning.opaque(); opaque != nil {
			d.At(wire.Reasoning, 0).Opaque = opaque
		}
	}
	return d.event
}

func (d *decoder) event(e gjson.Result) *model.Error {
	var choice gjson.Result
	for key, value := range e.ForEach {
		switch key.Str {
		case "choices":
			choice = value.Get("0")
		case "usage":
			d.usage(value)
		case "x_groq":
			d.usage(value.Get("usage"))
		}
	}
	var reason string
	for key, value := range choice.ForEach {
		switch key.Str {
		case "delta":
			d.delta(value)
		case "finish_reason":
			reason = value.Str
		case "usage":
			d.usage(value)
		case "error":
			if value.IsObject() {
				return wire.Failure(0, value.Raw)
			}
		}
	}
	return d.finish(reason)
}

func (d *decoder) finish(reason string) *model.Error {
	switch reason {
	case "":
	case "length", "model_length", "max_tokens":
		d.Stop = model.StopLength
	case "content_filter", "sensitive":
		d.Stop = model.StopRefusal
	case "error", "abort", "network_error", "insufficient_system_resource", "model_context_window_exceeded":
		return wire.Failure(0, "the provider ended the reply with "+reason)
	default:
		d.Stop = cmp.Or(d.Stop, model.StopEnd)
		if d.refused {
			d.Stop = model.StopRefusal
		}
	}
	return nil
}

func (d *decoder) delta(delta gjson.Result) {
	var thought string
	var content, calls gjson.Result
	for key, value := range delta.ForEach {
		switch key.Str {
		case "content":
			content = value
		case "tool_calls":
			calls = value
		case "refusal":
			d.refused = d.refused || value.Str != ""
			d.write(wire.Text, value.Str)
		case reasoningField:
			d.reasoning.inField = d.reasoning.inField || value.Str != ""
			thought = cmp.Or(value.Str, thought)
		case "reasoning":
			thought = cmp.Or(thought, value.Str)
		case detailsField:
			for _, detail := range value.Array() {
				d.At(wire.Reasoning, 0)
				d.Aside += d.reasoning.add(detail)
			}
		}
	}
	d.write(wire.Reasoning, thought)
	d.content(content)
	for _, c := range calls.Array() {
		d.call(c)
	}
}

func (d *decoder) write(kind wire.Kind, text string) {
	if text != "" {
		d.Write(d.At(kind, 0), text)
	}
}

// content is a string, or from Mistral a list of text and thinking parts.
func (d *decoder) content(content gjson.Result) {
	if !content.IsArray() {
		d.write(wire.Text, content.Str)
		return
	}
	for _, part := range content.Array() {
		for _, thought := range part.Get("thinking").Array() {
			d.write(wire.Reasoning, thought.Get("text").Str)
		}
		d.write(wire.Text, part.Get("text").Str)
	}
}

func (d *decoder) call(c gjson.Result) {
	index, id, function := c.Get("index"), c.Get("id").Str, c.Get("function")
	name := function.Get("name").Str
	b := d.latest
	if index.Type == gjson.Number {
		b = d.calls[index.Int()]
	}
	// Some servers give every call the same index, or none: a second name under a new id starts one.
	if b == nil || name != "" && b.Name != "" && (id != "" && id != b.ID || id == "" && !index.Exists()) {
		b = d.Add(wire.Call)
	}
	d.calls[index.Int()], d.latest = b, b
	b.ID, b.Name = cmp.Or(b.ID, id), cmp.Or(b.Name, name)
	d.Write(b, function.Get("arguments").String())
	if extra := c.Get("extra_content"); extra.IsObject() && json.Valid([]byte(extra.Raw)) {
		b.Opaque = json.RawMessage(extra.Raw)
	}
}

func (d *decoder) usage(u gjson.Result) {
	if !u.IsObject() {
		return
	}
	input, output := u.Get("prompt_tokens").Int(), u.Get("completion_tokens").Int()
	// xAI counts reasoning outside completion_tokens, which shows in the total.
	if thought := u.Get("completion_tokens_details.reasoning_tokens").Int(); u.Get("total_tokens").Int() == input+output+thought {
		output += thought
	}
	cache := u.Get("prompt_tokens_details")
	read := cmp.Or(cache.Get("cached_tokens").Int(), u.Get("prompt_cache_hit_tokens").Int(), u.Get("cached_tokens").Int())
	d.Usage = wire.Split(input, read, cache.Get("cache_write_tokens").Int(), output)
}
