package shortage

import (
	"math/rand/v2"
	"sync"
	"time"
)

const (
	// A shortage has lasted once it has failed this many attempts, over this long. Time alone
	// would not do, as a clock also runs while the process is stopped.
	lastingAttempts = 8
	lastingTime     = 3 * time.Second
	// respite without a failure ends a spell. It is many times longestPause.
	respite = 10 * time.Second

	longestPause = 500 * time.Millisecond
)

// Backoff returns the pause after a number of failed attempts. It is random, so that attempts
// which failed by competing for the last descriptors do not meet again.
func Backoff(failures int) time.Duration {
	pause := min(time.Millisecond<<min(failures, 16), longestPause)
	return pause/2 + rand.N(pause/2)
}

// A Spell tells a shortage that lasts from one that passes. The zero Spell is ready, and its
// methods are goroutine-safe.
type Spell struct {
	mu          sync.Mutex
	first, last time.Time
	attempts    int
	reported    bool
}

// Fail notes a failed attempt. It returns true once in a spell, when that has lasted.
func (s *Spell) Fail(now time.Time) (lasted bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if now.Sub(s.last) > respite {
		s.attempts, s.reported = 0, false
	}
	if s.attempts == 0 {
		s.first = now
	}
	s.attempts++
	s.last = now
	lasted = !s.reported && s.attempts >= lastingAttempts && now.Sub(s.first) >= lastingTime
	s.reported = s.reported || lasted
	return lasted
}

// Succeed notes that an attempt got through, so the failures so far have not been a standstill.
func (s *Spell) Succeed() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.attempts = 0
}
