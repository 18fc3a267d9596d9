package profile

import "testing"

func TestEveryClassIsReadByItsName(t *testing.T) {
	for class := range maxClass + 1 {
		if got, err := parseClass(ClassName(class)); err != nil || got != class {
			t.Errorf("%s is read as class %d, %v; want %d", ClassName(class), got, err, class)
		}
	}
}
