package enginetest_test

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/engine/enginetest"
)

// inChild runs the calling test again in a process where it may fail, and returns
// the output. In that process it returns false.
func inChild(t *testing.T, pattern string) (output string, isParent bool) {
	if os.Getenv("ENGINETEST_CHILD") != "" {
		return "", false
	}
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.timeout=1m", "-test.run="+t.Name()+pattern)
	child.Env = append(os.Environ(), "ENGINETEST_CHILD=1")
	text, _ := child.CombinedOutput()
	return string(text), true
}

func TestFatalOnOneRankUnblocksTheOthers(t *testing.T) {
	if output, isParent := inChild(t, ""); isParent {
		if !strings.Contains(output, "on purpose") || strings.Count(output, "unblocked: ") != 2 || !strings.HasSuffix(output, "FAIL\n") {
			t.Errorf("the job printed:\n%s", output)
		}
		return
	}
	enginetest.Run(t, 3, func(t *testing.T, c *engine.Comm) {
		if c.Rank() == 0 {
			t.Fatal("on purpose")
		}
		// These two wait for each other, not for the rank that fails.
		_, err := engine.Recv(t.Context(), c, 3-c.Rank(), 0, []int{0})
		t.Log("unblocked:", err)
	})
}

func TestSelectingOneRankStillRunsAll(t *testing.T) {
	if output, isParent := inChild(t, "/rank1"); isParent {
		if strings.Count(output, "passed the barrier") != 2 || !strings.HasSuffix(output, "PASS\n") {
			t.Errorf("the job printed:\n%s", output)
		}
		return
	}
	enginetest.Run(t, 2, func(t *testing.T, c *engine.Comm) {
		if err := c.Barrier(t.Context()); err != nil {
			t.Fatal(err)
		}
		t.Log("passed the barrier")
	})
}

func TestWrongOptionFailsTheTest(t *testing.T) {
	if output, isParent := inChild(t, ""); isParent {
		if !strings.Contains(output, "sender-get") || !strings.HasSuffix(output, "FAIL\n") {
			t.Errorf("the job printed:\n%s", output)
		}
		return
	}
	enginetest.Run(t, 2, func(*testing.T, *engine.Comm) {}, engine.WithProtocol("fastest"))
}

func TestRing(t *testing.T) { testRing(t) }

// printVerdicts runs a test for an example, which has no testing.T of its own.
func printVerdicts(test string) {
	output, err := exec.Command(os.Args[0], "-test.v", "-test.timeout=1m", "-test.run=^"+test+"$").CombinedOutput()
	if err != nil {
		fmt.Printf("%v\n%s", err, output)
	}
	for _, verdict := range regexp.MustCompile(`--- \w+: \S+`).FindAll(output, -1) {
		fmt.Printf("%s\n", verdict)
	}
}
