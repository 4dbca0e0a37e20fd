package factory

import (
	"encoding/json"
	"time"

	"flint.example/flint/internal/actor"
	"flint.example/flint/internal/gate"
	"flint.example/flint/internal/journal"
	"flint.example/flint/internal/session/transcript"
)

// State is where a run, one of its states or a step stands.
type State string

// A run is running, paused, stopped, done or failed. The rest are for its parts.
const (
	Running State = "running"
	Paused  State = "paused"
	Stopped State = "stopped"
	Done    State = "done"
	Failed  State = "failed"
	Pending State = "pending"
	Waiting State = "waiting"
	Skipped State = "skipped"
)

// Ended reports that nothing more can happen to a run in this state.
func (s State) Ended() bool { return s == Done || s == Failed || s == Stopped }

// Result is what a step gives. A step is the work of a state on one item, or all its work.
type Result struct {
	Status State           `json:"status"`
	Text   string          `json:"text"`
	Data   json.RawMessage `json:"data,omitempty"`
	Error  string          `json:"error,omitempty"`
	// For a command, Text is its standard output.
	Stderr   string `json:"stderr,omitempty"`
	ExitCode *int   `json:"exitCode,omitempty"`
	Session  string `json:"session,omitempty"`
	// Forked reports that the session has files of its own.
	Forked bool `json:"forked,omitempty"`
}

// Slot names a step within the present entry of its state.
type Slot struct {
	State string `json:"state"`
	Index int    `json:"index"`
}

// The events of a run.
type (
	// Started is the first. It holds the machine, so that later edits do not reach the run.
	Started struct {
		Machine string          `json:"machine"`
		File    string          `json:"file"`
		Source  string          `json:"source"`
		Input   json.RawMessage `json:"input"`
		Budget  gate.Budget     `json:"budget"`
		// Local marks a run that a command has started, which a server leaves alone unless it is asked.
		Local  bool   `json:"local,omitempty"`
		Caller string `json:"caller,omitempty"`
		// UseHost reports that the starter holds that permission.
		UseHost bool `json:"useHost,omitempty"`
	}
	// Entered begins the work of a state: a step for each of Items, or else one step.
	Entered struct {
		State string            `json:"state"`
		Entry int               `json:"entry"`
		Items []json.RawMessage `json:"items,omitzero"`
		// Sent reports that a transition has led here.
		Sent    bool `json:"sent,omitempty"`
		Skipped bool `json:"skipped,omitempty"`
	}
	// StepStarted is the intent to do a step, with its templates filled in.
	StepStarted struct {
		Slot
		// ID is that of the step's session, if it has one.
		ID string `json:"id"`
		// Kind is agent, command, question or merge.
		Kind string          `json:"kind"`
		Text string          `json:"text"`
		With json.RawMessage `json:"with,omitempty"`
		Fork bool            `json:"fork,omitempty"`
		From string          `json:"from,omitempty"`
	}
	// StepEnded is the outcome of one try. With Then, it is not the step's last word.
	StepEnded struct {
		Slot
		Result
		*transcript.Charge
		// Then is retry, redo for a try that does not count, or escalate.
		Then string `json:"then,omitempty"`
	}
	// Settled ends the work of a state, and names those to which its transitions lead.
	Settled struct {
		State string   `json:"state"`
		Next  []string `json:"next,omitempty"`
	}
	// PauseRequested keeps further steps from starting.
	PauseRequested struct{}
	// Rested says that nothing is at work, and that the run waits for a person.
	Rested struct {
		Reason string `json:"reason"`
	}
	// Resumed lifts a pause and tries escalated steps again. With Recovered, it only marks the start of a process.
	Resumed struct {
		Recovered bool `json:"recovered,omitempty"`
	}
	// Ending decides how the run ends, and cancels the steps that are at work.
	Ending struct {
		State   State               `json:"state"`
		Error   *transcript.Failure `json:"error,omitempty"`
		Outputs json.RawMessage     `json:"outputs,omitempty"`
	}
	// Ended is the last event.
	Ended struct {
		State State `json:"state"`
	}
)

// The kinds of step, and what can follow a failed try.
const (
	AgentStep, CommandStep, QuestionStep, MergeStep = "agent", "command", "question", "merge"
	thenRetry, thenRedo, thenEscalate               = "retry", "redo", "escalate"
)

func (*Started) Type() string        { return "run.started" }
func (*Entered) Type() string        { return "state.entered" }
func (*StepStarted) Type() string    { return "step.started" }
func (*StepEnded) Type() string      { return "step.ended" }
func (*Settled) Type() string        { return "state.settled" }
func (*PauseRequested) Type() string { return "run.pausing" }
func (*Rested) Type() string         { return "run.paused" }
func (*Resumed) Type() string        { return "run.resumed" }
func (*Ending) Type() string         { return "run.ending" }
func (*Ended) Type() string          { return "run.ended" }

var bodies = actor.Bodies(&Started{}, &Entered{}, &StepStarted{}, &StepEnded{}, &Settled{}, &PauseRequested{}, &Rested{}, &Resumed{}, &Ending{}, &Ended{})

// Decode parses an event of a run as clients get it. The error for one that it does not know is actor.ErrUnknownType.
func Decode(e transcript.Event) (actor.Body, error) { return bodies.Decode(e.Type, e.JSON) }

// progress is a run as its events leave it.
type progress struct {
	Start   *Started
	Created time.Time
	Nodes   map[string]*node
	Tally   transcript.Tally
	// Steps counts the tries so far. Working counts those under way, but for questions.
	Steps, Working, Escalated int
	// Crowded reports that steps have been at work on the run's files together, since none last was.
	Sharing int
	Crowded bool

	Pausing bool
	Rest    *Rested
	Ending  *Ending
	Over    bool
	// Elapsed is the time that the run has worked, up to its event at Last.
	Elapsed time.Duration
	Last    time.Time
}

// node is one state.
type node struct {
	Entries int
	// EnteredAt and SettledAt are the sequence numbers of the last such events.
	EnteredAt, SettledAt int64
	// Sent counts the transitions that wait to enter it.
	Sent  int
	Tally transcript.Tally
	// Steps belong to the last entry, and Results to the last that has settled.
	Steps, Results []*step
	Skipped        bool
}

type step struct {
	Item json.RawMessage `json:",omitempty"`
	// Tries counts all tries, and Failures those that count against the retries.
	Tries, Failures int
	// Try is under way. Escalated says that Result waits for a person, and Final that it stands.
	Try              *StepStarted
	Result           Result
	Escalated, Final bool
	// size is that of Result, once it has been measured.
	size *int
}

func (n *node) active() bool { return n.EnteredAt > n.SettledAt }

func (p *progress) node(name string) *node {
	if n := p.Nodes[name]; n != nil {
		return n
	}
	return &node{}
}

func (p *progress) touch(name string) *node {
	p.Nodes[name] = p.node(name)
	return p.Nodes[name]
}

func (p *progress) Apply(e *journal.Event, body actor.Body) {
	if resumed, ok := body.(*Resumed); p.Start != nil && p.Rest == nil && (!ok || !resumed.Recovered) {
		p.Elapsed += e.Time.Sub(p.Last)
	}
	p.Last, p.Rest = e.Time, nil
	switch b := body.(type) {
	case *Started:
		p.Start, p.Created, p.Nodes = b, e.Time, map[string]*node{}
	case *Entered:
		p.touch(b.State).enter(e.Seq, b)
	case *StepStarted:
		s := p.Nodes[b.State].Steps[b.Index]
		s.Try, s.Tries, p.Steps = b, s.Tries+1, p.Steps+1
		p.count(b, 1)
	case *StepEnded:
		p.endStep(b)
	case *Settled:
		n := p.Nodes[b.State]
		n.SettledAt, n.Results = e.Seq, n.Steps
		for _, name := range b.Next {
			p.touch(name).Sent++
		}
	case *PauseRequested:
		p.Pausing = true
	case *Rested:
		p.Rest = b
	case *Resumed:
		if !b.Recovered {
			p.resume()
		}
	case *Ending:
		p.Ending = b
	case *Ended:
		p.Over = true
	}
}

func (n *node) enter(seq int64, b *Entered) {
	n.Entries, n.EnteredAt, n.Skipped, n.Steps = b.Entry, seq, b.Skipped, nil
	if b.Sent {
		n.Sent--
	}
	if b.Items == nil && !b.Skipped {
		n.Steps = []*step{{}}
	}
	for _, item := range b.Items {
		n.Steps = append(n.Steps, &step{Item: item})
	}
}

func (p *progress) count(try *StepStarted, by int) {
	if try == nil || try.Kind == QuestionStep {
		return
	}
	if p.Working += by; !try.Fork {
		p.Sharing += by
		p.Crowded = p.Sharing > 1 || p.Crowded && p.Sharing > 0
	}
}

func (p *progress) endStep(b *StepEnded) {
	n := p.Nodes[b.State]
	s := n.Steps[b.Index]
	p.count(s.Try, -1)
	if s.Escalated {
		p.Escalated--
	}
	s.Try, s.Result, s.Escalated, s.Final = nil, b.Result, b.Then == thenEscalate, b.Then == ""
	if s.size = nil; s.Escalated {
		p.Escalated++
	} else if b.Then == thenRetry {
		s.Failures++
	}
	if b.Charge != nil {
		n.Tally.Add(*b.Charge)
		p.Tally.Add(*b.Charge)
	}
}

func (p *progress) resume() {
	p.Pausing, p.Escalated = false, 0
	for _, n := range p.Nodes {
		for _, s := range n.Steps {
			s.Escalated = false
		}
	}
}

// held reports that no step may start.
func (p *progress) held() bool { return p.Pausing || p.Escalated > 0 }

func (p *progress) busy() bool { return p.Start != nil && !p.Over && p.Rest == nil }

func (p *progress) Unfinished() bool { return p.busy() && !p.Start.Local }

func (p *progress) state() State {
	switch {
	case p.Over:
		return p.Ending.State
	case p.Ending == nil && (p.Rest != nil || p.held()):
		return Paused
	}
	return Running
}
