package files

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/internal/sys/arena"
	"github.com/tryst/tryst/internal/trace"
)

const traceFile, kernelFile = "rank-0.json", "kernel-h-1.json"

// readers reads a folder, by the name of a file that it looks at.
var readers = map[string]func(dir string) error{
	traceFile:  func(dir string) error { _, err := ReadTraces(dir); return err },
	kernelFile: func(dir string) error { _, err := ReadKernel(dir); return err },
}

func array(element string, count int) string {
	return "[" + strings.Repeat(element+",", count-1) + element + "]"
}

func sparseFile(path string, size int64) error {
	return errors.Join(os.WriteFile(path, nil, 0o600), os.Truncate(path, size))
}

func TestDamageIsRefusedInLittleMemory(t *testing.T) {
	type damage struct{ file, text, want string }
	withFields := func(fields, want string) damage {
		return damage{traceFile, `{"Version":1,"Trace":{"Size":1,"Sites":[{}],` + fields + `}}`, want}
	}
	many := array("{}", 140_000)
	cases := []damage{
		withFields(`"Streams":[{"Phases":`+many+`}]`, "Phases has over 131072"),
		withFields(`"Messages":`+array("0", 50_000), "Messages has over 4096"),
		withFields(`"mEſſages":`+many+`,"Messages":[]`, "Messages has over 4096"),
		withFields(`"\u004dessages":`+many, "backslash"),
		withFields(strings.Repeat(`"Links":[{}],`, 50_000)+`"PID":1`, "Links has over 8192"),
		withFields(`"Streams":`+array(`{"Phases":`+array("{}", trace.MaxPhases)+`}`, trace.MaxStreams), "too few for its 139265 records"),
		withFields(`"Streams":[{"Phases":`+array("{}", trace.MaxPhases+1)+`}]`, "Streams[0] is out of range"),
		withFields(`"Streams":[{},{"Sends":true},{}]`, "Streams[2] repeats"),
		withFields(`"Other":`+strings.Repeat("[", 9000)+strings.Repeat("]", 9000), "nested"),
		withFields(`"Size":1000000000000`, "Rank or Size"),
		{traceFile, `{"Trace":{"Messages":` + many + `},"Version":2}`, "use a newer one"},
		{kernelFile, `{"Version":1,"Ranks":` + many + `}`, "Ranks has over 4096"},
		{kernelFile, `{"Version":1,"Ranks":[{"Stalls":` + array("0", MaxKernels*MaxStalls+1) + `}]}`, "Stalls has over 2097152"},
		{kernelFile, `{"Ranks":` + many + `,"Version":2}`, "use a newer one"},
	}
	for field := range reflect.TypeFor[trace.Rank]().Fields() {
		if field.Type.Kind() == reflect.Slice {
			cases = append(cases, withFields(fmt.Sprintf("%q:%s", field.Name, array("{}", 20_000)), field.Name+" has over"))
		}
	}
	for _, c := range cases {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, c.file), []byte(c.text), 0o600); err != nil {
			t.Fatal(err)
		}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		err := readers[c.file](dir)
		runtime.ReadMemStats(&after)
		if err == nil || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), c.file) {
			t.Errorf("%.70s: got %v, want %q", c.text, err, c.want)
		}
		if took := int(after.TotalAlloc - before.TotalAlloc); took > 6*len(c.text)+1<<20 {
			t.Errorf("%.70s: its %d bytes took %d of memory", c.text, len(c.text), took)
		}
	}
}

func TestOnlyRegularFilesWithinTheLimitAreOpened(t *testing.T) {
	for file, read := range readers {
		for _, c := range []struct {
			create func(path string) error
			want   string
		}{
			{func(path string) error { return unix.Mkfifo(path, 0o600) }, "not a regular file"},
			{func(path string) error { return os.Symlink("/dev/zero", path) }, "not a regular file"},
			{func(path string) error { return sparseFile(path, maxFileSize+1) }, "more than 64 MiB"},
		} {
			path := filepath.Join(t.TempDir(), file)
			if err := c.create(path); err != nil {
				t.Fatal(err)
			}
			_, alone := ReadTrace(path)
			for _, err := range []error{alone, read(filepath.Dir(path))} {
				if err == nil || !strings.Contains(err.Error(), c.want) {
					t.Errorf("%s: got %v, want %q", file, err, c.want)
				}
			}
		}
	}
}

func TestAFolderThatCannotFitIsRefusedUnread(t *testing.T) {
	for file, read := range readers {
		dir := t.TempDir()
		for i := range arena.MachineMemory()/2/maxFileSize + 1 {
			name := strings.Replace(file, ".json", fmt.Sprint(i, ".json"), 1)
			if err := sparseFile(filepath.Join(dir, name), maxFileSize); err != nil {
				t.Fatal(err)
			}
		}
		if err := read(dir); err == nil || !strings.Contains(err.Error(), "half of this machine's memory") {
			t.Errorf("%s: got %v", file, err)
		}
	}
}

func TestReadTracesStopsAtTheSecondTraceOfARank(t *testing.T) {
	dir := writeAll(t, trace.Rank{Size: 3})
	err := errors.Join(os.Symlink(traceFile, filepath.Join(dir, "rank-1.json")), sparseFile(filepath.Join(dir, "rank-2.json"), 1))
	if err != nil {
		t.Fatal(err)
	}
	if _, err := ReadTraces(dir); err == nil || !strings.Contains(err.Error(), "two traces of rank 0") {
		t.Errorf("got %v", err)
	}
}

// Zeros make the shortest records, and so the files that come nearest to having too many for their length.
func TestTheFullestFilesOpenWhole(t *testing.T) {
	full := trace.Rank{
		Size: trace.MaxStreams, Sites: make([]trace.Site, trace.MaxSites), Links: make([]trace.Link, trace.MaxLinks),
		Messages: make([]trace.Message, trace.MaxMessages), Collectives: make([]trace.Collective, trace.MaxSites),
	}
	for peer := range trace.MaxStreams {
		full.Streams = append(full.Streams, trace.Stream{Peer: peer})
	}
	full.Streams[0].Phases = make([]trace.Phase, trace.MaxPhases)
	dense := trace.Rank{Size: 1, Sites: []trace.Site{{Function: strings.Repeat("f", 1000)}}, Collectives: full.Collectives}
	for _, want := range []trace.Rank{full, dense} {
		if got, err := ReadTraces(writeAll(t, want)); err != nil || !reflect.DeepEqual(got[0], want) {
			t.Errorf("a trace of %d streams was not read back: %v", len(want.Streams), err)
		}
	}

	views := slices.Repeat([]Kernel{{PID: 1, Interval: 1}}, MaxKernels)
	views[0].Stalls = make([]time.Duration, MaxStalls)
	dir := t.TempDir()
	if err := WriteKernel(dir, "h", views); err != nil {
		t.Fatal(err)
	}
	if got, err := ReadKernel(dir); err != nil || !reflect.DeepEqual(got, views) {
		t.Errorf("%d kernel views were read back: %v", len(got), err)
	}
}
