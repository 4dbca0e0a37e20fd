package session

import (
	"io"
	"sync"

	"flint.example/flint/internal/problem"
)

// MaxCrewOutput bounds what the commands of a crew's unfinished jobs have printed, together.
const MaxCrewOutput = 32 << 20

var errCrewOutput = problem.New(problem.TooLarge, "the commands at work have printed more than %d MiB together: write it to files", MaxCrewOutput>>20)

// outputPool counts the output that a crew's jobs hold in memory.
type outputPool struct {
	mu    sync.Mutex // guards the rest
	held  map[string]int
	total int
}

func (p *outputPool) release(job string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.total -= p.held[job]
	delete(p.held, job)
}

// outputShare is one job's part of a pool.
type outputShare struct {
	pool *outputPool
	job  string
	over bool // guarded by the pool's mu
}

func (s *session) outputShare() (share *outputShare) {
	_ = s.read(func() { share = s.link.output }) // A session that has failed runs no command.
	return share
}

// take reports whether there is room for more output. A job for which there is none gives up all
// that it holds, so that the others go on.
func (s *outputShare) take(bytes int) bool {
	p := s.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if s.over = s.over || p.total+bytes > MaxCrewOutput; s.over {
		bytes = -p.held[s.job]
	}
	if p.held == nil {
		p.held = map[string]int{}
	}
	p.held[s.job] += bytes
	p.total += bytes
	return !s.over
}

func (s *outputShare) refused() bool {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	return s.over
}

// sharing is a stream of a job's command.
type sharing struct {
	share *outputShare
	to    *bounded
}

func (s sharing) Write(p []byte) (int, error) {
	if !s.share.take(len(p)) {
		s.to.data = nil
		s.to.onFull()
		return 0, io.ErrShortWrite
	}
	return s.to.Write(p)
}
