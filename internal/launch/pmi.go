package launch

import (
	"bufio"
	"fmt"
	"io"
	"strconv"
	"sync"
	"time"

	"github.com/tryst/tryst/internal/pmi"
)

const (
	maxKeysPerRank = 256
	// lastWords is how long a rank that has hung up gets to print why and exit,
	// before the others are told and their failure ends the job.
	lastWords = time.Second
)

// A pmiServer is the launcher's side of PMI-1: a key-value store and a barrier.
type pmiServer struct {
	size   int
	aborts chan *ExitError

	mu       sync.Mutex
	changed  sync.Cond // barriers or departed
	store    map[string]string
	waiting  int // ranks in the current barrier
	barriers int // completed so far
	departed int // the first rank that will join no more barriers, or -1
}

func newPMIServer(size int) *pmiServer {
	s := &pmiServer{
		size: size, aborts: make(chan *ExitError, 1), departed: -1,
		store: map[string]string{pmi.MappingKey: fmt.Sprintf("(vector,(0,1,%d))", size)},
	}
	s.changed.L = &s.mu
	return s
}

// serve answers one rank until it hangs up, or sends too long a line.
func (s *pmiServer) serve(rank int, socket io.ReadWriteCloser) {
	defer time.AfterFunc(lastWords, func() { s.leave(rank) })
	defer socket.Close()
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
		return "maxes rc=0 kvsname_max=256 keylen_max=64 vallen_max=1024"
	case "get_appnum":
		return "appnum rc=0 appnum=0"
	case "get_universe_size":
		return "universe_size rc=0 size=" + strconv.Itoa(s.size)
	case "get_my_kvsname":
		return "my_kvsname rc=0 kvsname=tryst"
	case "put":
		if len(s.store) > maxKeysPerRank*s.size {
			return "put_result rc=-1 msg=the_store_is_full"
		}
		s.store[command["key"]] = command["value"]
		return "put_result rc=0"
	case "get":
		if value, ok := s.store[command["key"]]; ok {
			return "get_result rc=0 value=" + value
		}
		return "get_result rc=-1 msg=no_such_key"
	case "barrier_in":
		if !s.barrier() {
			return fmt.Sprintf("barrier_out rc=-1 msg=rank_%d_left_before_start-up_was_complete", s.departed)
		}
		return "barrier_out rc=0"
	case "finalize":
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

// barrier reports whether every rank arrived. The caller holds mu.
func (s *pmiServer) barrier() bool {
	current := s.barriers
	if s.waiting++; s.waiting == s.size && s.departed < 0 {
		s.waiting = 0
		s.barriers++
		s.changed.Broadcast()
	}
	for s.barriers == current && s.departed < 0 {
		s.changed.Wait()
	}
	return s.barriers > current
}

// leave fails the current barrier and all later ones.
func (s *pmiServer) leave(rank int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.departed < 0 {
		s.departed = rank
		s.changed.Broadcast()
	}
}
