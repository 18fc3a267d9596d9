package skip

import (
	"fmt"
	"os"
	"regexp"
	"runtime"
	"sync"
	"testing"
)

// A spy notes how a test was ended.
type spy struct {
	testing.TB
	ending string
}

func (s *spy) Skipf(format string, args ...any)  { s.end("skip: " + fmt.Sprintf(format, args...)) }
func (s *spy) Fatalf(format string, args ...any) { s.end("fail: " + fmt.Sprintf(format, args...)) }

func (s *spy) end(how string) {
	s.ending = how
	runtime.Goexit()
}

func TestAMissingProgramSkipsExceptInCI(t *testing.T) {
	for _, c := range []struct{ ci, program, want string }{
		{"", "no-such-program", "^skip: needs tools: .*no-such-program"},
		{"true", "no-such-program", "^fail: .*needs tools: .*no-such-program"},
		{"true", os.Args[0], "^$"},
	} {
		t.Setenv("CI", c.ci)
		s := &spy{TB: t}
		var test sync.WaitGroup
		test.Go(func() { WithoutPrograms(s, "tools", os.Args[0], c.program) })
		test.Wait()
		if !regexp.MustCompile(c.want).MatchString(s.ending) {
			t.Errorf("%+v: got %q", c, s.ending)
		}
	}
}
