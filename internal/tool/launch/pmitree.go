package launch

// The keepers' PMI servers act as one. A value that is put climbs to the top, and
// stays at each keeper on the way. A get climbs only until it finds the value, which
// then stays at each keeper on the way back. A barrier is one message up and one down
// each link. So no rank or keeper but the top hears of values that it has no use for.

import "github.com/tryst/tryst/internal/startup/pmi"

// maxValue is the longest value that a client is told to expect.
const maxValue = 1024

// setMapping says which ranks share a host, if there are several and that fits.
func (s *pmiServer) setMapping(shares []share) {
	if len(shares) == 0 {
		return
	}
	if s.store[pmi.MappingKey] = processMapping(shares); len(s.store[pmi.MappingKey]) > maxValue {
		delete(s.store, pmi.MappingKey)
	}
}

// setParent makes s a server below the top.
func (s *pmiServer) setParent(parent *link) {
	s.parent = parent
	clear(s.store)
}

func (s *pmiServer) addBranch(l *link) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.branches = append(s.branches, l); s.departed >= 0 {
		l.send(message{Kind: kindDeparted, Rank: s.departed})
	}
}

func (s *pmiServer) hearBranch(l *link, m message) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch m.Kind {
	case kindPut:
		s.put(m.Key, m.Value)
	case kindGet:
		s.lookUp(m.Key, func(value string, ok bool) { l.send(message{Kind: kindValue, Key: m.Key, Value: value, OK: ok}) })
	case kindArrived:
		s.arrive()
	case kindDeparted:
		s.depart(m.Rank)
	default:
		return errGarbled
	}
	return nil
}

func (s *pmiServer) hearParent(m message) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch m.Kind {
	case kindValue:
		if m.OK {
			s.store[m.Key] = m.Value
		}
		for _, answer := range s.wanted[m.Key] {
			answer(m.Value, m.OK)
		}
		delete(s.wanted, m.Key)
	case kindRelease:
		s.release()
	case kindDeparted:
		s.depart(m.Rank)
	default:
		return errGarbled
	}
	return nil
}

// The caller of each method below holds mu.

func (s *pmiServer) put(key, value string) {
	if s.store[key] = value; s.parent != nil {
		s.parent.send(message{Kind: kindPut, Key: key, Value: value})
	}
}

// lookUp calls answer, with mu held, now or when the parent has answered.
func (s *pmiServer) lookUp(key string, answer func(value string, ok bool)) {
	if value, ok := s.store[key]; ok || s.parent == nil {
		answer(value, ok)
		return
	}
	if s.wanted[key] = append(s.wanted[key], answer); len(s.wanted[key]) == 1 {
		s.parent.send(message{Kind: kindGet, Key: key})
	}
}

// arrive counts a rank or a branch into the barrier.
func (s *pmiServer) arrive() {
	if s.waiting++; s.waiting < s.members || s.departed >= 0 {
		return
	}
	if s.waiting = 0; s.parent != nil {
		s.parent.send(message{Kind: kindArrived})
	} else {
		s.release()
	}
}

func (s *pmiServer) release() {
	s.barriers++
	s.changed.Broadcast()
	for _, l := range s.branches {
		l.send(message{Kind: kindRelease})
	}
}

// depart spreads only the first departure, which fails every barrier not yet released.
func (s *pmiServer) depart(rank int) {
	if s.departed >= 0 || rank < 0 {
		return
	}
	s.departed = rank
	s.changed.Broadcast()
	news := message{Kind: kindDeparted, Rank: rank}
	if s.parent != nil {
		s.parent.send(news)
	}
	for _, l := range s.branches {
		l.send(news)
	}
}
