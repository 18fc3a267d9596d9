package calibrate

import "testing"

func TestFit(t *testing.T) {
	for _, c := range []struct {
		short, long point
		want        Line
	}{
		{point{1000, 800}, point{9000, 2800}, Line{"m", 500, 4}},
		{point{1000, 260}, point{9000, 2260}, Line{"m", 0, 4}},
		{point{1000, 5000}, point{9000, 4500}, Line{"m", 0, 2}},
	} {
		if got := fit("m", c.short, c.long, 50); got != c.want {
			t.Errorf("%v and %v give %v, want %v", c.short, c.long, got, c.want)
		}
	}
}

func TestCommonest(t *testing.T) {
	if got := commonest(map[string]uint64{"a": 1, "c": 5, "b": 5, "d": 2}); got != "b" {
		t.Errorf("got %q", got)
	}
}
