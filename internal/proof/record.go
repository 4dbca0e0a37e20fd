package proof

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"flint.example/flint/internal/bom"
	"flint.example/flint/internal/journal"
	"flint.example/flint/internal/problem"
)

// TurnEnd is the type of the events that are sealed as they are committed.
const TurnEnd = "result"

// MaxLineBytes bounds a line of an export, for the writer as for the reader.
const MaxLineBytes = 256 << 20

// pieceBytes is how much of an export is read at once.
const pieceBytes = 64 << 10

// Line is one line of an export.
type Line struct {
	journal.Event
	// Hash is the event's own. It tells a changed event from a changed link to it.
	Hash journal.Hash `json:"hash"`
	// Seal is on each event that ends a turn, and End on the last one.
	Seal *Seal `json:"seal,omitempty"`
	End  *Seal `json:"end,omitempty"`
}

// Report sums up an export whose every check has passed.
type Report struct {
	Session string
	Head    journal.Head
	// Turns counts the seals at the ends of turns, of which the last is on the event Sealed.
	Turns  int
	Sealed int64
	// Keys holds the number of the first event that each key has sealed. Whether a key deserves
	// trust is for the caller to say.
	Keys map[Key]int64
}

func damaged(format string, args ...any) error { return problem.New(journal.Damaged, format, args...) }

// Read passes the lines of an export to visit, and checks their chain and seals on the way.
func Read(r io.Reader, visit func(*Line) error) (*Report, error) {
	report, ended := &Report{Keys: map[Key]int64{}}, false
	for lines := bufio.NewReaderSize(bom.Reader(r), pieceBytes); ; {
		raw, err := nextLine(lines)
		switch {
		case errors.Is(err, io.EOF) && ended:
			return report, nil
		case errors.Is(err, io.EOF):
			return nil, damaged("event %d is missing: the export stops before the signature at its end", report.Head.Seq+1)
		case ended:
			return nil, damaged("something follows event %d, which is signed as the last", report.Head.Seq)
		case err != nil:
			return nil, damaged("event %d of the export cannot be read: %w", report.Head.Seq+1, err)
		}
		line, err := report.add(raw)
		if err == nil {
			err = visit(line)
		}
		if err != nil {
			return nil, err
		}
		ended = line.End != nil
	}
}

// nextLine returns the next line that is not blank. It joins the pieces only of one that fits.
func nextLine(r *bufio.Reader) ([]byte, error) {
	var pieces [][]byte
	for size := 0; ; {
		piece, err := r.ReadSlice('\n')
		if size += len(piece); size > MaxLineBytes+len("\r\n") {
			return nil, fmt.Errorf("its line is longer than %d MiB", MaxLineBytes>>20)
		}
		if errors.Is(err, bufio.ErrBufferFull) {
			pieces = append(pieces, bytes.Clone(piece))
			continue
		}
		line := bytes.Trim(bytes.Join(append(pieces, piece), nil), " \t\r\n")
		if len(line) > 0 && (err == nil || errors.Is(err, io.EOF)) {
			return line, nil
		} else if err != nil {
			return nil, err
		}
		pieces, size = nil, 0
	}
}

// Write writes a line as Read takes it.
func (l *Line) Write(w io.Writer) error {
	raw, err := json.Marshal(l)
	if len(raw) > MaxLineBytes {
		return problem.New(problem.TooLarge, "event %d cannot be exported: it has more than %d MiB", l.Seq, MaxLineBytes>>20)
	} else if err == nil {
		_, err = w.Write(append(raw, '\n'))
	}
	return err
}

func (r *Report) add(raw []byte) (*Line, error) {
	var line Line
	seq := r.Head.Seq + 1
	if err := json.Unmarshal(raw, &line); err != nil {
		return nil, damaged("event %d of the export cannot be read: %w", seq, err)
	}
	if err := r.Head.Check(&line.Event); err != nil {
		return nil, err
	}
	// Another reader might take a repeated or an added field, which no hash covers, for the real one.
	line.Time = line.Time.UTC().Truncate(time.Millisecond)
	if written, err := json.Marshal(line); err != nil || !bytes.Equal(written, raw) || line.Hash != r.Head.Hash {
		return nil, damaged("event %d has been changed", seq)
	}
	if (line.Type == TurnEnd) != (line.Seal != nil) {
		return nil, damaged("event %d must have a signature if it ends a turn, and only then", seq)
	}
	if line.Seal != nil {
		if err := r.check(line.Seal, Turn); err != nil {
			return nil, err
		}
		r.Turns, r.Sealed = r.Turns+1, seq
	}
	if line.End != nil {
		return &line, r.check(line.End, Export)
	}
	return &line, nil
}

func (r *Report) check(s *Seal, scope Scope) error {
	if !s.covers(scope, r.Head) || r.Session != "" && s.Session != r.Session {
		return damaged("the signature on event %d does not match: it, or one of the events from %d on, has been changed", r.Head.Seq, min(r.Sealed+1, r.Head.Seq))
	}
	if r.Session = s.Session; r.Keys[s.Key] == 0 {
		r.Keys[s.Key] = r.Head.Seq
	}
	return nil
}
