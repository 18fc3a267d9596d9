package launch

import (
	"bufio"
	"fmt"
	"io"
	"strconv"
	"sync"
	"time"

	"github.com/tryst/tryst/internal/startup/pmi"
)

const (
	maxKeysPerRank = 256
	// lastWords is how long a rank that has hung up gets to print why and exit,
	// before the others are told, and how long all get once one has failed.
	lastWords = time.Second
)

// A pmiServer is the launcher's side of PMI-1: a key-value store and a barrier.
// In a job on several hosts each keeper has one (pmitree.go).
type pmiServer struct {
	size    int
	members int   // the ranks and branches that a barrier waits for here
	parent  *link // nil at the top
	aborts  chan *ExitError
	hangUps map[int]chan struct{} // by rank, closed when it is served no more; the keeper's goroutine owns the map

	mu       sync.Mutex
	changed  sync.Cond // barriers or departed
	branches []*link
	store    map[string]string
	puts     map[int]int                              // by rank
	leavings map[int]pmi.Leaving                      // by rank
	open     map[int]int                              // by rank, the engines started and not closed; at a root, a script may run several
	wanted   map[string][]func(value string, ok bool) // the keys that the parent has been asked for
	waiting  int                                      // members in the current barrier
	barriers int                                      // completed so far
	departed int                                      // the first rank that will join no more barriers, or -1
}

// newPMIServer returns the server of a job on one host.
func newPMIServer(size int) *pmiServer {
	s := &pmiServer{
		size: size, members: size, aborts: make(chan *ExitError, 1), departed: -1,
		store: map[string]string{pmi.MappingKey: processMapping([]share{{Ranks: size}})},
		puts:  map[int]int{}, leavings: map[int]pmi.Leaving{}, wanted: map[string][]func(string, bool){},
		hangUps: map[int]chan struct{}{}, open: map[int]int{},
	}
	s.changed.L = &s.mu
	return s
}

// addRank begins to serve a rank.
func (s *pmiServer) addRank(rank int, socket io.ReadWriteCloser) {
	hungUp := make(chan struct{})
	s.hangUps[rank] = hungUp
	go func() {
		defer close(hungUp)
		s.serve(rank, socket)
	}()
}

// serve answers one rank until it hangs up, or sends too long a line.
func (s *pmiServer) serve(rank int, socket io.ReadWriteCloser) {
	defer time.AfterFunc(lastWords, func() { s.leave(rank) })
	defer socket.Close()
	defer s.gone(rank)
	lines := bufio.NewScanner(socket)
	lines.Buffer(nil, pmi.MaxLine)
	for lines.Scan() {
		if _, err := io.WriteString(socket, "cmd="+s.answer(rank, pmi.Parse(lines.Text()))+"\n"); err != nil {
			return
		}
	}
}

func (s *pmiServer) answer(rank int, command map[string]string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch command["cmd"] {
	case "init":
		if command["pmi_version"] != "1" {
			return "response_to_init pmi_version=1 pmi_subversion=1 rc=-1"
		}
		return "response_to_init pmi_version=1 pmi_subversion=1 rc=0"
	case "get_maxes":
		return "maxes rc=0 kvsname_max=256 keylen_max=64 vallen_max=" + strconv.Itoa(maxValue)
	case "get_appnum":
		return "appnum rc=0 appnum=0"
	case "get_universe_size":
		return "universe_size rc=0 size=" + strconv.Itoa(s.size)
	case "get_my_kvsname":
		return "my_kvsname rc=0 kvsname=" + pmi.OwnStore
	case "put":
		if s.puts[rank]++; s.puts[rank] > maxKeysPerRank {
			return "put_result rc=-1 msg=the_store_is_full"
		}
		s.put(command["key"], command["value"])
		return "put_result rc=0"
	case "get":
		return s.get(command["key"])
	case "barrier_in":
		if !s.barrier() {
			return fmt.Sprintf("barrier_out rc=-1 msg=rank_%d_left_before_start-up_was_complete", s.departed)
		}
		return "barrier_out rc=0"
	case pmi.Started:
		s.open[rank]++
		return pmi.Started + "_ack rc=0"
	case "finalize":
		s.open[rank] = max(s.open[rank]-1, 0)
		if l, ok := pmi.ParseLeaving(command); ok {
			s.noteLeaving(rank, l)
		}
		return "finalize_ack rc=0"
	case "abort":
		status, _ := strconv.Atoi(command["exitcode"])
		select {
		case s.aborts <- &ExitError{Rank: rank, Status: max(status&0xff, 1)}:
		default: // another rank was first
		}
		return "abort_ack rc=0"
	}
	return "error rc=-1 msg=unknown_command"
}

// get lets go of mu, which the caller holds, while it waits.
func (s *pmiServer) get(key string) string {
	reply := make(chan string, 1)
	s.lookUp(key, func(value string, ok bool) {
		if ok {
			reply <- "get_result rc=0 value=" + value
		} else {
			reply <- "get_result rc=-1 msg=no_such_key"
		}
	})
	s.mu.Unlock()
	defer s.mu.Lock()
	return <-reply
}

// barrier reports whether every rank arrived. The caller holds mu.
func (s *pmiServer) barrier() bool {
	current := s.barriers
	s.arrive()
	for s.barriers == current && s.departed < 0 {
		s.changed.Wait()
	}
	return s.barriers > current
}

// leave fails the current barrier and all later ones.
func (s *pmiServer) leave(rank int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.depart(rank)
}
