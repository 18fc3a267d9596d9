// Command services measures package netconn and sockets in turns, and prints the ratios of their times
// beside the project's targets. It is a tool for developers; docs/performance.md has its results.
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"regexp"
	"time"

	"github.com/montanaflynn/stats"
)

func main() {
	rows := flag.String("rows", "", "measure only the rows whose names match `REGEXP`")
	rounds := flag.Int("rounds", 10, "how often each side of a row is measured")
	length := flag.Duration("time", 100*time.Millisecond, "the length of one measurement")
	flag.Parse()
	if err := beChild(); err != nil {
		log.Fatal(err)
	}
	wanted, err := regexp.Compile(*rows)
	if err != nil || *rounds < 1 || *length <= 0 || flag.NArg() > 0 {
		log.Fatal("usage: services [-rows REGEXP] [-rounds N] [-time DURATION], with N and DURATION above zero")
	}
	if err := compare(context.Background(), os.Stdout, wanted, *rounds, *length); err != nil {
		log.Fatal(err)
	}
}

func compare(ctx context.Context, out io.Writer, wanted *regexp.Regexp, rounds int, length time.Duration) error {
	if err := os.Setenv("TRYST_SECRET", rand.Text()); err != nil {
		return err
	}
	fmt.Fprintln(out, "| Row | Ours, µs | Theirs, µs | Ratio | Its range | Target |\n|---|---|---|---|---|---|")
	for _, r := range rows {
		if !wanted.MatchString(r.name) {
			continue
		}
		times, err := r.measure(ctx, rounds, length)
		if err != nil {
			return fmt.Errorf("%s: %w", r.name, err)
		}
		var ratios stats.Float64Data
		for round := range rounds {
			ratios = append(ratios, times[0][round]/times[1][round])
		}
		least, _ := ratios.Min() // Only an empty list is an error.
		most, _ := ratios.Max()
		verdict := ""
		if median(ratios) > r.target {
			verdict = ", MISSED"
		}
		fmt.Fprintf(out, "| %s | %.2f | %.2f | %.2f | %.2f to %.2f | %v%s |\n", r.name, median(times[0]), median(times[1]), median(ratios), least, most, r.target, verdict)
	}
	if !wanted.MatchString("idle-server") {
		return nil
	}
	return errors.Join(describeIdleServer(ctx, out, shm, length), describeIdleServer(ctx, out, tcp, length))
}

func median(values []float64) float64 {
	m, _ := stats.Median(values) // Only an empty list is an error.
	return m
}
