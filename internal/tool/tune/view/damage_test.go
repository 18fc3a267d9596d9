package view

import (
	"bytes"
	"errors"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/tryst/tryst/internal/tool/tune"
	"github.com/tryst/tryst/internal/tool/tune/files"
	"github.com/tryst/tryst/internal/tool/tune/replay"
	"github.com/tryst/tryst/internal/trace"
	"github.com/tryst/tryst/rendezvous"
)

// writeExchange records a few long messages from rank 0 to rank 1 of a job, with a kernel view.
// Where damage says so, it changes a byte of the packed log.
func writeExchange(t *testing.T, dir string, size int, damage func() bool) {
	for rank := range 2 {
		recorder := trace.NewRecorder(rank)
		site := recorder.Site(trace.Site{Call: "Isend", File: "a.go"})
		for i := range 12 {
			start := time.Duration(2*i+rank) * time.Millisecond
			recorder.Add(&trace.Message{
				Site: site, Sends: rank == 0, Peer: 1 - rank, Number: uint64(i), Index: i, Class: 20, Size: 1 << 20, Protocol: rendezvous.SenderGet,
				Start: start, Posted: start, Wait: start, End: start + time.Millisecond, Waited: time.Millisecond,
			})
			recorder.Log(&trace.Operation{
				Kind: trace.Kind(rank), Site: site, Peer: 1 - rank, Number: uint64(i), Size: 1 << 20, Protocol: rendezvous.SenderGet,
				Start: start, Posted: start, Wait: start, End: start + time.Millisecond,
			})
		}
		recorder.AddCollective(site, time.Millisecond)
		r := trace.Rank{Rank: rank, Size: size, PID: 1, End: time.Second, Links: []trace.Link{{Peer: 1 - rank, MoveRate: 8, CopyRate: 8}}}
		recorder.Fill(&r)
		for i := range r.Log.Packed {
			if damage() {
				r.Log.Packed[i] ^= 2
			}
		}
		if err := trace.Write(dir, &r); err != nil {
			t.Fatal(err)
		}
	}
	if err := files.WriteKernel(dir, "h", []files.Kernel{{PID: 1, Interval: time.Millisecond, Stalls: []time.Duration{0, 5}}}); err != nil {
		t.Fatal(err)
	}
}

func TestNoNumberInATraceMakesItsViewsFailOrGrow(t *testing.T) {
	const rounds = 150
	number, extremes := regexp.MustCompile(`\b\d+\b`), []int{0, -1, 1, 63, 1<<20 - 1, 1 << 40, math.MaxInt, math.MinInt}
	analyzed := 0
	for seed := range uint64(rounds) {
		dir, random := t.TempDir(), rand.New(rand.NewPCG(seed, 4))
		writeExchange(t, dir, []int{2, 1 << 20}[seed%2], func() bool { return random.IntN(200) == 0 })
		paths, _ := filepath.Glob(dir + "/*")
		for _, path := range paths {
			text, err := os.ReadFile(path)
			text = number.ReplaceAllFunc(text, func(old []byte) []byte {
				if random.IntN(70) > 0 {
					return old
				}
				return []byte(strconv.Itoa(extremes[random.IntN(len(extremes))]))
			})
			if err := errors.Join(err, os.WriteFile(path, text, 0o600)); err != nil {
				t.Fatal(err)
			}
		}
		ranks, err := files.ReadTraces(dir)
		kernel, kernelErr := files.ReadKernel(dir)
		if err != nil || kernelErr != nil {
			continue
		}
		analyzed++
		a, err := tune.Analyze(ranks, kernel, &replay.Fabric{Rate: 1})
		if err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		views := bytes.NewBuffer(files.FormatProfile(a.Profile(nil)))
		if err := errors.Join(a.WriteText(views), WriteHTML(views, a), WriteEvents(views, a)); err != nil || views.Len() > 100_000 {
			t.Errorf("seed %d: the views have %d bytes: %v", seed, views.Len(), err)
		}
	}
	if analyzed < rounds/10 {
		t.Errorf("only %d of %d damaged traces were accepted, which says too little", analyzed, rounds)
	}
}
