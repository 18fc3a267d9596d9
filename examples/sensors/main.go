// Sensors is a pipeline on planned channels. Every rank but 0 samples a signal, and sends it
// to rank 0 in frames, at a steady rate. Rank 0 reports each signal's power. A sensor that
// sees a spike raises an alarm, which overtakes the frames and has a deadline.
//
//	go build ./examples/sensors
//	tryst run -n 4 ./sensors
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/tryst/tryst/engine"
)

const (
	frameLen  = 4096
	threshold = 5

	frameTag, alarmTag = 0, 1
)

var (
	frames   = flag.Int("frames", 500, "how many frames each sensor sends")
	period   = flag.Duration("period", 2*time.Millisecond, "the time between frames")
	deadline = flag.Duration("deadline", 5*time.Millisecond, "the longest that an alarm may take")
)

func main() {
	flag.Parse()
	if *frames <= 0 || *period <= 0 {
		log.Fatal("-frames and -period must be above zero")
	}
	if err := engine.Run(context.Background(), run); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, world *engine.Comm) error {
	if world.Size() < 2 {
		return errors.New("there is no sensor: start 2 ranks or more")
	}
	reports, err := pipeline(ctx, world, *frames, *period, *deadline)
	for i, r := range reports {
		fmt.Printf("sensor %d: power %.4f; %d alarms in time and %d late, the slowest in %v\n",
			i+1, r.energy/float64(*frames*frameLen), len(r.alarms), r.stats.Misses, r.stats.MaxLatency)
	}
	return err
}

// sample is a sensor's nth reading: a tone, with a spike now and then.
func sample(sensor, n int) float32 {
	if (n+1)%(100_003*sensor) == 0 {
		return 2 * threshold
	}
	return float32(math.Sin(float64(n*sensor) / 50))
}

// A feed is the two channels from one sensor.
type feed struct {
	frames *engine.Channel[float32]
	alarms *engine.Channel[int64] // the number of a frame with a spike
}

// A report is what rank 0 has learned from one sensor.
type report struct {
	energy float64
	alarms []int64
	stats  engine.ChannelStats // of the alarms
}

// pipeline returns a report for each sensor, on rank 0.
func pipeline(ctx context.Context, c *engine.Comm, frames int, period, deadline time.Duration) ([]report, error) {
	// Every rank may declare the whole plan, and gets the ends that are its own.
	var feeds []feed
	for sensor := 1; sensor < c.Size(); sensor++ {
		feeds = append(feeds, feed{
			engine.NewChannel[float32](c, engine.Plan{Src: sensor, Tag: frameTag, Len: frameLen, Buffers: 8, Period: period}),
			engine.NewChannel[int64](c, engine.Plan{Src: sensor, Tag: alarmTag, Len: 1, Buffers: 8, Priority: 1, Deadline: deadline}),
		})
	}
	if err := c.Commit(ctx); err != nil {
		return nil, err
	}
	if c.Rank() != 0 {
		return nil, feeds[c.Rank()-1].sense(ctx, c.Rank(), frames, period)
	}

	reports, errs := make([]report, len(feeds)), make([]error, 2*len(feeds))
	var readers sync.WaitGroup
	for i, f := range feeds {
		r := &reports[i]
		readers.Go(func() {
			errs[2*i] = each(ctx, f.frames, func(frame []float32) {
				for _, v := range frame {
					r.energy += float64(v) * float64(v)
				}
			})
		})
		readers.Go(func() {
			errs[2*i+1] = each(ctx, f.alarms, func(alarm []int64) { r.alarms = append(r.alarms, alarm[0]) })
			r.stats = f.alarms.Stats()
		})
	}
	readers.Wait()
	return reports, errors.Join(errs...)
}

func (f feed) sense(ctx context.Context, sensor, frames int, period time.Duration) error {
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	for n := range frames {
		<-ticker.C
		frame, _, err := f.frames.Acquire(ctx)
		if err != nil {
			return err
		}
		for i := range frame {
			frame[i] = sample(sensor, n*frameLen+i)
		}
		spike := slices.Max(frame) > threshold // once released, the frame is the engine's
		if err := f.frames.Release(frame); err != nil {
			return err
		}
		if spike {
			if err := f.raise(ctx, n); err != nil {
				return err
			}
		}
	}
	return errors.Join(f.frames.Close(ctx), f.alarms.Close(ctx))
}

func (f feed) raise(ctx context.Context, frame int) error {
	alarm, _, err := f.alarms.Acquire(ctx)
	if err != nil {
		return err
	}
	alarm[0] = int64(frame)
	return f.alarms.Release(alarm)
}

// each calls use for every message that comes in time, until the sender has closed ch.
func each[T engine.Element](ctx context.Context, ch *engine.Channel[T], use func([]T)) error {
	for {
		buf, _, err := ch.Acquire(ctx)
		if err == nil {
			use(buf)
			err = ch.Release(buf)
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil && !errors.Is(err, engine.ErrLate) { // the channel counts its misses
			return err
		}
	}
}
