package session

import (
	"testing"

	"flint.example/flint/internal/model"
	"flint.example/flint/internal/problem"
	"flint.example/flint/internal/session/transcript"
)

func TestTheQueueIsBoundedByItsBytes(t *testing.T) {
	half := &transcript.Queued{Images: []model.Image{{Data: make([]byte, maxQueuedBytes/2)}}}
	if err := hasRoom(&transcript.State{Queue: []*transcript.Queued{half}}); err != nil {
		t.Error(err)
	}
	write := &transcript.Queued{Call: transcript.Call{Tool: &model.ToolCall{Arguments: make([]byte, maxQueuedBytes/2)}}}
	if err := hasRoom(&transcript.State{Queue: []*transcript.Queued{half, write}}); problem.CodeOf(err) != problem.Busy {
		t.Errorf("got %v", err)
	}
}
