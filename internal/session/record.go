package session

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"strconv"

	"flint.example/flint/internal/actor"
	"flint.example/flint/internal/journal"
	"flint.example/flint/internal/proof"
)

func sealKey(seq int64) string { return "seal/" + strconv.FormatInt(seq, 10) }

// seal signs the log as it stands, in the commit of its last event.
func (s *session) seal(tx *actor.Tx) {
	seal, err := s.Signer.Seal(proof.Turn, s.actor.ID(), s.actor.Record().Head)
	if err != nil {
		tx.Abort(err)
		return
	}
	raw, _ := json.Marshal(seal) // Strings and bytes have a JSON form.
	tx.Put(sealKey(tx.Seq()), raw)
}

// SigningKey returns the public key by which this installation's exports are checked.
func (m *Manager) SigningKey(context.Context) (proof.Key, error) { return m.Signer.Key() }

// WriteRecord writes a session's export: its events with their seals, and a seal over the whole.
func (m *Manager) WriteRecord(ctx context.Context, id string, w io.Writer) error {
	buffered := bufio.NewWriter(w)
	var last *proof.Line
	err := m.Export(ctx, id, func(e *journal.Event) error {
		if last != nil {
			if err := last.Write(buffered); err != nil {
				return err
			}
		}
		if last = (&proof.Line{Event: *e, Hash: e.Hash()}); e.Type != proof.TurnEnd {
			return nil
		}
		raw, err := m.Journal.Key(ctx, m.actors.Key(ctx, id), sealKey(e.Seq))
		if raw == nil {
			return err // Whoever reads the export learns that the seal is missing.
		}
		return json.Unmarshal(raw, &last.Seal)
	})
	if err != nil {
		return err
	} else if last == nil {
		return Explain(id, journal.ErrNoActor)
	}
	if last.End, err = m.Signer.Seal(proof.Export, id, journal.Head{Seq: last.Seq, Hash: last.Hash}); err != nil {
		return err
	}
	if err := last.Write(buffered); err != nil {
		return err
	}
	return buffered.Flush()
}
