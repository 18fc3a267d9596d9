package rendezvous

// eager: the bytes travel with the envelope. It needs no state machine, so only its cost is here.
var eager = spec{name: "eager", buffers: true, play: playEager}

func playEager(t *Transfer) {
	s, r := &t.Sender, &t.Receiver
	s.Posting, r.Work = at(s.CopyRate, t.Size), at(r.CopyRate, t.Size)
	arrives := s.Start + s.Posting + s.Latency
	switch {
	case s.Offloaded:
		arrives += at(s.MoveRate, t.Size)
	case !s.Maps:
		// The sender's system call is about half of the way.
		s.Posting = s.Latency/2 + at(s.RelayRate, t.Size)
		arrives = s.Start + s.Posting + s.Latency/2
	}
	r.Done = r.attends(arrives) + r.Work
	if t.Sync {
		s.Done = r.hears(s.Start+s.Posting) + r.Latency
	}
}
