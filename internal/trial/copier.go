package trial

import (
	"time"

	"github.com/tryst/tryst/internal/sys/cpu"
)

// streamMargin is how many times faster non-temporal stores must be for the writer, since they are
// slower for the reader.
const streamMargin = 2

// A Copier is the Trial of a writer whose bytes another core will read. If the two share a cache,
// plain stores are fastest. If not, each line has to be taken from the reader's cache and then
// fetched back from ours, and non-temporal stores, which are way true, are about twice as fast.
type Copier struct{ Trial }

// Copied is Record, with the margin.
func (c *Copier) Copied(streamed bool, bytes int, took time.Duration) {
	if streamed {
		took *= streamMargin
	}
	c.Record(streamed, bytes, took)
}

// Copy copies src to dst in one of the two ways.
func Copy(dst, src []byte, stream bool) {
	if stream {
		cpu.Stream(dst, src)
	} else {
		cpu.Copy(dst, src)
	}
}
