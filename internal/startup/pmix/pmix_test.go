package pmix

import (
	"context"
	"errors"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/tryst/tryst/internal/test/skip"
)

func TestABIMatchesTheRealHeader(t *testing.T) {
	skip.WithoutPrograms(t, "gcc", "cc")
	headers, _ := filepath.Glob("/usr/lib/*/pmix2/include/pmix.h")
	if len(headers) == 0 {
		skip.OutsideCI(t, "needs Debian's libpmix-dev")
	}
	if output, err := exec.CommandContext(t.Context(), "cc", "-fsyntax-only", "-I", filepath.Dir(headers[0]), "testdata/abi.c").CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
}

func TestTheLaunchersLibraryComesFirst(t *testing.T) {
	const maps = `55d0-55d1 r--p 00000000 fe:00 11   /opt/my mpi/bin/prte
7f00-7f01 rw-p 00000000 00:00 0
7f01-7f02 r--p 00000000 fe:00 12   /opt/libpmix.so.d/other.so
7f02-7f03 r--p 00000000 fe:00 13   /opt/my mpi/lib/libpmix.so.2.13.8
7f03-7f04 r-xp 0003c000 fe:00 13   /opt/my mpi/lib/libpmix.so.2.13.8
`
	if got := candidates(maps, "/mpi/lib"); !slices.Equal(got, []string{"/opt/my mpi/lib/libpmix.so.2.13.8", "/mpi/lib/" + soname, soname}) {
		t.Errorf("got %q", got)
	}
	if got := candidates("", "relative"); !slices.Equal(got, []string{soname}) {
		t.Errorf("with no hint, got %q", got)
	}
}

// A stuck library's fence lasts until it is released.
type stuck struct {
	library
	entered, release chan struct{}
}

func (s stuck) fence() error {
	close(s.entered)
	<-s.release
	return nil
}

func (s stuck) finalize() error {
	select {
	case <-s.release:
		return nil
	default:
		return errors.New("finalized during a call")
	}
}

func TestContextEndsACallAndFinalizeWaitsForIt(t *testing.T) {
	s := stuck{entered: make(chan struct{}), release: make(chan struct{})}
	c := &Client{library: s}
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		<-s.entered
		cancel()
	}()
	if err := c.Fence(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("Fence: %v", err)
	}
	go close(s.release)
	if err := c.Finalize(t.Context()); err != nil {
		t.Error(err)
	}
	if _, err := c.Get(t.Context(), 0, "key"); err == nil {
		t.Error("a call reached the library after Finalize")
	}
}

// A forgetful library denies a value a number of times.
type forgetful struct {
	library
	denials int
}

func (f *forgetful) get(int, string) (string, error) {
	if f.denials == 0 {
		return "card", nil
	}
	f.denials--
	return "", errors.New("NOT-FOUND")
}

func TestGetOutlastsAPassingDenial(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for denials, want := range map[int]string{3: "card", 100: ""} {
			c := &Client{library: &forgetful{denials: denials}}
			if got, err := c.Get(t.Context(), 0, "key"); got != want || (err == nil) != (want != "") {
				t.Errorf("after %d denials: %q, %v", denials, got, err)
			}
		}
	})
}
