package core

import (
	"testing"
	"time"

	"github.com/tryst/tryst/internal/wire"
)

// A turnMachine has a clock that only the test and the yields move.
type turnMachine struct {
	Machine
	now, turn time.Duration
	yields    int
	meanwhile func()
}

func (m *turnMachine) Now() time.Duration { return m.now }
func (*turnMachine) Check() bool          { return false }
func (*turnMachine) Shared() bool         { return false }
func (*turnMachine) YieldThread()         {}

func (m *turnMachine) YieldProcessor() {
	m.now += m.turn
	if m.yields++; m.meanwhile != nil {
		m.meanwhile()
	}
}

// withTurns returns an engine that has nothing but a machine, whose yields take a turn each.
func withTurns(turn time.Duration) (*Engine, *turnMachine) {
	m := &turnMachine{now: time.Second, turn: turn}
	e := &Engine{machine: m}
	e.lock()
	return e, m
}

func TestWaiterCirclesOnlyWhileThatMayServeIt(t *testing.T) {
	for name, c := range map[string]struct {
		waking, servedAt int
		turn             time.Duration
		yields           int
	}{
		"alone":                   {yields: 0},
		"served":                  {waking: 1, servedAt: 2, yields: 2},
		"never served":            {waking: 1, yields: maxLaps},
		"beside one who computes": {waking: 1, turn: 10 * longTurn, yields: 1},
	} {
		e, m := withTurns(c.turn)
		w := &waiter{remaining: 1}
		e.waking, m.meanwhile = c.waking, func() {
			if m.yields == c.servedAt {
				e.notify(w)
			}
		}
		if e.circle(w); m.yields != c.yields || e.circling != 0 {
			t.Errorf("%s: %d yields, want %d; %d are still circling", name, m.yields, c.yields, e.circling)
		}
	}
}

// Were every yield to go to a goroutine that computes, a message would take one of its turns.
func TestCallsKeepHalfOfTheProcessorBesideComputing(t *testing.T) {
	const calls, each, turn = 10_000, 10 * time.Microsecond, 10 * longTurn
	for name, call := range map[string]func(e *Engine){
		"a stream": (*Engine).giveWay,
		"a waiter": func(e *Engine) { e.waking = 1; e.circle(&waiter{remaining: 1}) },
		"a driver that is idle": func(e *Engine) {
			e.pace.firstRoutine = -1
			e.pace.reset()
			e.idle()
		},
		"a driver beside a waiter": func(e *Engine) { e.circling = 1; e.breathe() },
	} {
		e, m := withTurns(turn)
		e.turnBegan = m.now
		for range calls {
			call(e)
			m.now += each
		}
		if want := int(calls * each / turn); m.yields < want-1 || m.yields > want+1 {
			t.Errorf("%s: %d yields, want %d", name, m.yields, want)
		}
	}
}

func TestStreamGivesWayOnceInATurn(t *testing.T) {
	const turns = 100
	e, m := withTurns(time.Microsecond)
	for range turns * streamTurn / time.Microsecond {
		e.giveWay()
		m.now += time.Microsecond
	}
	if m.yields != turns {
		t.Errorf("%d yields, want %d", m.yields, turns)
	}
}

func TestOnlyALowerPriorityGivesWay(t *testing.T) {
	s := newScript(t, wire.Auto)
	ends := s.open(t, false, Plan{Dst: 1, Len: 8, Buffers: 1}, Plan{Dst: 1, Tag: 1, Len: 8, Buffers: 1, Priority: 1})
	for i, ch := range ends {
		s.do(func() { s.engine.turnBegan = -streamTurn })
		release(t, ch)
		s.do(func() {
			if gave := s.engine.turnBegan > 0; gave != (i == 0) {
				t.Errorf("priority %d gave way: %t", i, gave)
			}
		})
	}
}
