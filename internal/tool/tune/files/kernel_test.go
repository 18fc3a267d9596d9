package files

import (
	"reflect"
	"strings"
	"testing"
	"time"
)

func TestKernelViewsOfSeveralHostsAreReadBack(t *testing.T) {
	dir := t.TempDir()
	if none, err := ReadKernel(dir); none != nil || err != nil {
		t.Fatalf("an empty folder gives %v, %v", none, err)
	}
	want := []Kernel{{Host: "a", PID: 1, Start: 5, Interval: 9, Stalls: []time.Duration{0, 9}}, {Host: "b/c", PID: 1, Interval: 1, Retransmissions: 3}}
	for _, k := range want {
		if err := WriteKernel(dir, k.Host, []Kernel{k}); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := ReadKernel(dir); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}

var badKernelViews = map[string]string{
	`{"Version":2,"Ranks":7}`:           "use a newer one",
	`{"Version":1,"Ranks":[`:            "damaged",
	`{}`:                                "not a kernel view",
	`{"Version":1,"Ranks":[{"PID":4}]}`: "process 4",
	`{"Version":1,"Ranks":[{"PID":5,"Interval":2,"Stalls":[3]}]}`: "process 5",
}

func TestBadKernelViews(t *testing.T) {
	for text, want := range badKernelViews {
		if _, err := decodeKernel([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %q", text, err, want)
		}
	}
}

func FuzzKernelView(f *testing.F) {
	f.Add([]byte(`{"Version":1,"Ranks":[{"PID":5,"Interval":2,"Stalls":[1,2]}]}`))
	for text := range badKernelViews {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		ranks, _ := decodeKernel(text)
		for _, k := range ranks {
			if end := k.Start + time.Duration(len(k.Stalls))*k.Interval; k.Interval <= 0 || end < k.Start {
				t.Errorf("accepted %+v", k)
			}
		}
	})
}
