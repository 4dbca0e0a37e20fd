package anthropic

import (
	"cmp"

	"github.com/tidwall/gjson"

	"flint.example/flint/internal/model"
	"flint.example/flint/internal/model/wire"
)

type decoder struct {
	*wire.Draft
	// stop counts only once message_stop has come.
	stop model.Stop
	// signature and input belong to the open block. Some servers give a call's whole input at
	// its start, and no deltas.
	signature []byte
	input     string
}

func (*dialect) Decoder(d *wire.Draft) func(gjson.Result) *model.Error {
	return (&decoder{Draft: d}).event
}

func (d *decoder) event(e gjson.Result) *model.Error {
	switch e.Get("type").Str {
	case "content_block_delta":
		d.delta(e.Get("index").Int(), e.Get("delta"))
	case "content_block_start":
		d.start(e.Get("index").Int(), e.Get("content_block"))
	case "content_block_stop":
		d.end(e.Get("index").Int())
	case "message_start":
		d.usage(e.Get("message.usage"))
	case "message_delta":
		d.usage(e.Get("usage"))
		switch e.Get("delta.stop_reason").Str {
		case "max_tokens", "model_context_window_exceeded":
			d.stop = model.StopLength
		case "refusal":
			d.stop = model.StopRefusal
		}
	case "message_stop":
		d.Stop, d.Done = cmp.Or(d.stop, model.StopEnd), true
	}
	return nil
}

func (d *decoder) start(index int64, block gjson.Result) {
	d.signature, d.input = []byte(block.Get("signature").Str), ""
	switch block.Get("type").Str {
	case "text":
		d.Write(d.At(wire.Text, index), block.Get("text").Str)
	case "thinking":
		d.Write(d.At(wire.Reasoning, index), block.Get("thinking").Str)
	case "redacted_thinking":
		d.At(wire.Reasoning, index).Opaque = wire.Object{"data": block.Get("data").Str}.JSON()
	case "tool_use":
		call := d.At(wire.Call, index)
		call.ID, call.Name = block.Get("id").Str, block.Get("name").Str
		if input := block.Get("input"); len(input.Map()) > 0 {
			d.input = input.Raw
		}
	}
}

func (d *decoder) delta(index int64, delta gjson.Result) {
	switch delta.Get("type").Str {
	case "text_delta":
		d.Write(d.At(wire.Text, index), delta.Get("text").Str)
	case "thinking_delta":
		d.Write(d.At(wire.Reasoning, index), delta.Get("thinking").Str)
	case "signature_delta":
		d.signature = append(d.signature, delta.Get("signature").Str...)
		d.Aside = len(d.signature)
	case "input_json_delta":
		d.Write(d.At(wire.Call, index), delta.Get("partial_json").Str)
	}
}

func (d *decoder) end(index int64) {
	if len(d.signature) > 0 {
		d.At(wire.Reasoning, index).Opaque = wire.Object{"signature": string(d.signature)}.JSON()
	}
	if d.input != "" && d.At(wire.Call, index).Body.Len() == 0 {
		d.Write(d.At(wire.Call, index), d.input)
	}
}

// usage takes each count that is given. They are running totals, and exclude each other.
func (d *decoder) usage(u gjson.Result) {
	update := func(count *int64, field string) {
		if n := u.Get(field); n.Type == gjson.Number {
			*count = max(n.Int(), 0)
		}
	}
	update(&d.Usage.Input, "input_tokens")
	update(&d.Usage.Output, "output_tokens")
	update(&d.Usage.CacheRead, "cache_read_input_tokens")
	update(&d.Usage.CacheWrite, "cache_creation_input_tokens")
}
