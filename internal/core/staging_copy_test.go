package core

import (
	"bytes"
	"math/rand/v2"
	"testing"
	"time"
)

func TestStagingStreamsOnlyWhereThatIsFarFaster(t *testing.T) {
	for _, c := range []struct {
		length  int
		plain   time.Duration // where a streamed step takes 1
		streams bool
	}{
		{minTriedStaging - 1, 100, false},
		{minTriedStaging, streamingMargin, false},
		{minTriedStaging + 33, streamingMargin + 1, true},
	} {
		data, staging := make([]byte, c.length), make([]byte, c.length)
		_, _ = rand.NewChaCha8([32]byte{}).Read(data)
		var progress stagingCopy
		for progress.copied < c.length {
			took := c.plain
			if progress.streams {
				took = 1
			}
			progress.stepped(progress.step(staging, data), c.length, took)
		}
		if same := bytes.Equal(staging, data); !same || progress.streams != c.streams {
			t.Errorf("%+v: it streams: %t, and the copy is right: %t", c, progress.streams, same)
		}
	}
}
