package launch

import (
	"bytes"
	"io"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"
)

// blockingPipe is as a shell makes one.
func blockingPipe(t *testing.T) (r, w *os.File) {
	var fds [2]int
	if err := unix.Pipe2(fds[:], unix.O_CLOEXEC); err != nil {
		t.Fatal(err)
	}
	r, w = os.NewFile(uintptr(fds[0]), "reader"), os.NewFile(uintptr(fds[1]), "writer")
	t.Cleanup(func() { _, _ = r.Close(), w.Close() })
	return r, w
}

func expectText(t *testing.T, r io.Reader, want string) {
	t.Helper()
	got := make([]byte, len(want))
	if n, err := io.ReadFull(r, got); err != nil || string(got) != want {
		t.Fatalf("got %.80q (%d bytes), %v; want %.80q", got[:n], n, err, want)
	}
}

// converse starts job with a pipe for each stream. The output ends with the job.
func converse(t *testing.T, job Job) (input, output, theirInput, theirOutput *os.File) {
	theirInput, input = blockingPipe(t)
	output, theirOutput = blockingPipe(t)
	job.Stdin, job.Stdout, job.Timeout, job.Grace = theirInput, theirOutput, time.Minute, 0
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		defer theirOutput.Close()
		_ = Run(t.Context(), job) // The test's end cancels it.
	}()
	t.Cleanup(func() { <-ended })
	return input, output, theirInput, theirOutput
}

func TestStreamsThatTurnNonBlockingLoseNothing(t *testing.T) {
	const size = 1 << 20
	job := onTree(t, `for i in 1 2 3; do read line; echo $line; done; head -c 1048576 /dev/zero; exec sleep 1000`)
	job.Ranks = 1
	input, output, theirInput, theirOutput := converse(t, job)
	for _, line := range []string{"1\n", "2\n", "3\n"} {
		if _, err := input.WriteString(line); err != nil {
			t.Fatal(err)
		}
		expectText(t, output, line)
		for _, file := range []*os.File{theirInput, theirOutput} {
			if err := unix.SetNonblock(int(file.Fd()), true); err != nil {
				t.Fatal(err)
			}
		}
		time.Sleep(20 * time.Millisecond) // The input runs dry, and in the end the output fills.
	}
	expectText(t, output, strings.Repeat("\x00", size))
}

func TestPromptsAndProgressBarsShow(t *testing.T) {
	const text = `[ $PMI_RANK = 0 ] || exit 0; printf 'name? '; read x; printf '%s\n\r1%%' $x; while :; do printf '\r2%%'; sleep 0.05; done`
	for _, job := range []Job{script(2, text), onTree(t, text)} {
		job.Ranks = 2
		input, output, _, _ := converse(t, job)
		expectText(t, output, "name? ")
		if _, err := input.WriteString("me\n"); err != nil {
			t.Fatal(err)
		}
		expectText(t, output, "me\n\r1%\r2%")
	}
}

func TestOpenLinesStayWhole(t *testing.T) {
	open := func(rank int, text string) piece { return piece{Rank: rank, Text: []byte(text), Open: true} }
	closed := func(rank int, text string) piece { return piece{Rank: rank, Text: []byte(text)} }
	long := strings.Repeat("x", maxLine) + "\n"
	for want, pieces := range map[string][]piece{
		"ab\nc\nde\nf\n":   {open(0, "a"), closed(1, "c\n"), open(1, "d"), closed(2, "f\n"), closed(0, "b\n"), closed(1, "e\n")},
		"a\nb\n":           {open(0, "a"), closed(1, "b\n"), closed(0, "")},
		"\r1%\nb\n\r2%":    {open(0, "\r1%"), closed(1, "b\n"), open(0, "\r2%")},
		"a\nb\ntryst: c\n": {open(0, "a"), closed(1, "b\n"), closed(noRank, "tryst: c\n")},
		"a\n" + long:       {open(0, "a"), closed(1, long)},
	} {
		var out bytes.Buffer
		s := &sink{file: &out}
		for _, p := range pieces {
			s.write(p)
		}
		if out.String() != want {
			t.Errorf("got %.40q, want %.40q", &out, want)
		}
	}
}

func TestOpenLineHoldsOthersBackOnlyForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out bytes.Buffer
		s := &sink{file: &out}
		s.write(piece{Text: []byte("name? "), Open: true})
		s.write(piece{Rank: 1, Text: []byte("news\n")})
		time.Sleep(holdTime)
		synctest.Wait()
		if got := out.String(); got != "name? \nnews\n" {
			t.Errorf("got %q", got)
		}
	})
}
