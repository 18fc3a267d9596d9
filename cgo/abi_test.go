package cgo

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/tryst/tryst/internal/test/skip"
)

var (
	constantLine = regexp.MustCompile(`^\tTV_(\w+) = .+,$`)
	structLine   = regexp.MustCompile(`^struct tv_(\w+) \{( // prefix)?$`)
	fieldLine    = regexp.MustCompile(`^\t[^;]*?(\w+)(?:\[\d+\])?;(?: // = (\S+))?$`)
)

// assertions turns every declaration in header into C that compiles only if it
// agrees with the real header.
func assertions(t *testing.T, header string) string {
	var out strings.Builder
	assert := func(format string, args ...any) {
		condition := fmt.Sprintf(format, args...)
		fmt.Fprintf(&out, "_Static_assert(%s, %q);\n", condition, condition)
	}
	name := ""
	for line := range strings.SplitSeq(header, "\n") {
		if m := constantLine.FindStringSubmatch(line); m != nil {
			assert("(int)TV_%[1]s == (int)IBV_%[1]s", m[1])
		} else if m := structLine.FindStringSubmatch(line); m != nil {
			name = m[1]
			if m[2] == "" {
				// Newer headers have put a field at the end of ibv_port_attr, which
				// the exported ibv_query_port does not fill.
				relation := map[bool]string{false: "==", true: "<="}[name == "port_attr"]
				assert("sizeof(struct tv_%[1]s) %[2]s sizeof(struct ibv_%[1]s)", name, relation)
				assert("_Alignof(struct tv_%[1]s) == _Alignof(struct ibv_%[1]s)", name)
			}
		} else if m := fieldLine.FindStringSubmatch(line); m != nil {
			ours, theirs := m[1], m[2]
			if theirs == "" {
				theirs = ours
			}
			if !strings.HasPrefix(ours, "unused") {
				assert("offsetof(struct tv_%[1]s, %[2]s) == offsetof(struct ibv_%[1]s, %[3]s)", name, ours, theirs)
				assert("sizeof(((struct tv_%[1]s *)0)->%[2]s) == sizeof(((struct ibv_%[1]s *)0)->%[3]s)", name, ours, theirs)
			}
		} else if strings.HasPrefix(line, "\t") || strings.HasPrefix(line, "struct") {
			t.Fatalf("abi.h has a line that this test cannot check: %q", line)
		}
	}
	return out.String()
}

func compile(source string) error {
	cc := exec.Command("cc", "-fsyntax-only", "-xc", "-")
	cc.Stdin = strings.NewReader("#include <infiniband/verbs.h>\n" + source)
	if output, err := cc.CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, output)
	}
	return nil
}

func needHeader(t *testing.T) {
	if err := compile(""); err != nil {
		skip.OutsideCI(t, "needs a C compiler and infiniband/verbs.h (Debian: libibverbs-dev): %v", err)
	}
}

func TestABIMatchesTheRealHeader(t *testing.T) {
	needHeader(t)
	text, err := os.ReadFile("abi.h")
	if err != nil {
		t.Fatal(err)
	}
	header := string(text)
	if err := compile(header + assertions(t, header)); err != nil {
		t.Fatal(err)
	}
	for right, wrong := range map[string]string{
		"TV_QPS_ERR = 6": "TV_QPS_ERR = 5",
		"unused_2[4]":    "unused_2[5]",
		"unused_0[9]":    "unused_0[8]",
		"uint16_t dlid":  "uint8_t dlid",
	} {
		changed := strings.Replace(header, right, wrong, 1)
		if compile(changed+assertions(t, changed)) == nil {
			t.Errorf("the check accepts %q in place of %q", wrong, right)
		}
	}
}
