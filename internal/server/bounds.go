package server

import (
	"encoding/json"
	"fmt"

	"github.com/danielgtaylor/huma/v2"

	"flint.example/flint/internal/schema"
)

// An answer lists up to maxMistakes, each with up to maxPlace characters of where it is.
const maxMistakes, maxPlace = 20, 200

func boundedFormats() map[string]huma.Format {
	format := huma.DefaultJSONFormat
	format.Unmarshal = func(body []byte, into any) error {
		if schema.Wider(body) {
			return fmt.Errorf("the body has more than %d JSON values", schema.MaxValues)
		}
		return json.Unmarshal(body, into)
	}
	return map[string]huma.Format{"application/json": format, "json": format}
}

// shorten takes the request out of an error about it. It may hold a password or a key, and huma would
// quote a whole object once for each field that it does not know.
func shorten(_ huma.Context, _ string, answer any) (any, error) {
	if doc, ok := answer.(*huma.ErrorModel); ok {
		doc.Errors = doc.Errors[:min(len(doc.Errors), maxMistakes)]
		for _, detail := range doc.Errors {
			detail.Value, detail.Location = nil, fmt.Sprintf("%.*s", maxPlace, detail.Location)
		}
	}
	return answer, nil
}
