package soak

import (
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"
)

var (
	first      = flag.Uint64("first", 1, "the first `seed`")
	seeds      = flag.Uint64("seeds", 3, "the `number` of seeds to run on each transport; one with -short")
	soak       = flag.Duration("soak", 0, "go on with further seeds for this long on each transport")
	mostRanks  = flag.Int("ranks", 24, "the most ranks that a job may have")
	patience   = flag.Duration("patience", time.Minute, "how long a job may make no progress")
	verbs      = flag.Bool("verbs", false, "test the rdma transport instead of shm and tcp")
	ledgerFlag = flag.String("ledger", "", "set by the test, for a process that is one rank: the job's `file`")
)

func TestMain(m *testing.M) {
	flag.Parse()
	if *mostRanks < 2 || *seeds == 0 {
		log.Fatal("-ranks must be 2 at least, and -seeds 1")
	}
	if *ledgerFlag == "" {
		os.Exit(m.Run())
	}
	p := newPlan(*first, *mostRanks)
	l, err := openLedger(*ledgerFlag, p)
	if err != nil {
		log.Fatal(err)
	}
	me, err := strconv.Atoi(os.Getenv("TRYST_RANK"))
	if err != nil {
		log.Fatal(err)
	}
	playRank(p, l, me)
}

func TestSoak(t *testing.T) {
	transports, count := []string{"shm", "tcp"}, *seeds
	if *verbs {
		transports = []string{"rdma"}
	}
	if testing.Short() {
		count = 1
	}
	for _, transport := range transports {
		t.Run(transport, func(t *testing.T) {
			for seed, start := *first, time.Now(); seed-*first < count || time.Since(start) < *soak; seed++ {
				if !t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { runSeed(t, transport, seed) }) {
					return
				}
			}
		})
	}
}

func runSeed(t *testing.T, transport string, seed uint64) {
	p, path := newPlan(seed, *mostRanks), filepath.Join(t.TempDir(), "ledger")
	l, err := openLedger(path, p)
	if err != nil {
		t.Fatal(err)
	}
	defer l.close()
	j := &job{plan: p, ledger: l}
	same := []string{fmt.Sprint("-first=", seed), fmt.Sprint("-ranks=", *mostRanks)}
	err = j.run(t.Context(), transport, append(same, "-ledger="+path))
	t.Log(j.summary())
	if err == nil {
		err = judge(p, l, transport)
	}
	if err != nil {
		t.Errorf("%v\n%s\nto repeat it: go test ./internal/test/soak -run Soak/%s -verbs=%t %s %s -seeds=1 -count=20 -failfast",
			err, j.transcript(), transport, *verbs, same[0], same[1])
	}
}

// summary says how much of its plan a job carried out.
func (j *job) summary() string {
	var received, deaths, stops int
	for i := range j.ledger.messages {
		if j.ledger.messages[i].receipt.Load() == arrived {
			received++
		}
	}
	for rank, p := range j.processes {
		stops += int(p.resumed)
		if !j.ledger.ranks[rank].closed.Load() {
			deaths++
		}
	}
	return fmt.Sprintf("%d ranks under %s: %d of %d messages arrived, with %d deaths and %d stops",
		len(j.fates), j.protocol, received, j.messages, deaths, stops)
}
