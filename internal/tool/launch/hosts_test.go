package launch

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
)

func hosts(t *testing.T, text string) []Host {
	t.Helper()
	list, err := ReadHosts(strings.NewReader(text))
	if err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	return list
}

func describe(shares []share) string {
	var words []string
	for _, s := range shares {
		words = append(words, fmt.Sprintf("%s=%d+%d", s.Host, s.First, s.Ranks))
	}
	return strings.Join(words, " ")
}

func TestHostsAsPeopleTypeThem(t *testing.T) {
	for want, texts := range map[string][]string{
		"a=0+2 b=2+3": {
			"a slots=2\nb slots=3\n", "a:2\nb:3", "a:2,b:3", " a:2 , b:3, ", "a:2\r\nb:3\r\n", "a:2\rb:3\r",
			"\ufeffa slots=2\nb:3", "\xff\xfea\x00:\x002\x00\n\x00b\x00:\x003\x00",
			"# caf\xe9, all\n\n\ta\tslots = 2 # two\n   \nb\u00a0SLOTS=3#three\n#c\n", "a : 2\nb: 3", "a slots =2\nb slots= 3",
			"a\nb\nA\nb\nb", "a:1\nb:3\na slots=1", "head slots=0\na:2\nb:3",
			"a slots=2 max_slots=8\nb max-slots=3",
			"a 2\nb 3", "a 2 b 3", " a  2\tb 3 \r\n", "a 2, b 3", "a 1 b 3,a", "a cpu=2\nb count=3", "a:2 ifhn=a-ib\nb slots=3 port=2222",
			"a 2 all.q@a UNDEFINED\r\nb 3 all.q@b <NULL>\r\n", "a 1 x.q@a 0,0:0,1\nb 3 all.q UNDEFINED\na 1 y.q@a",
		},
		"n1=0+2 n2=2+2":                                 {"n[1-2]:2", "n[1,2] slots=2", "n[1, 2] 2", "n[1-2],n[1-2]"},
		"n08=0+1 n09=1+1 n10=2+1 n7=3+1 m=4+1":          {"n[08-10,7],m"},
		"r1n9.x=0+1 r1n10.x=1+1 r2n9.x=2+1 r2n10.x=3+1": {"r[1-2]n[9-10].x"},
		"me@a=0+2": {"a:2 user=me", "a slots=2 username=me"},
		"me@a=0+2 a=2+1 me@corp.example@b-1.example=3+1": {"me@a:2,a,me@corp.example@b-1.example", "me@a slots=2\na\nme@corp.example@b-1.example"},
		"192.0.2.1=0+2":      {"192.0.2.1:2", "[192.0.2.1]:2"},
		"me@2001:db8::1=0+4": {"me@[2001:db8::1]:4", "me@2001:db8::1 slots=4", "me@[2001:db8::1] slots=4", "me@[2001:db8::1] : 4"},
		"2001:db8::1:4=0+1":  {"2001:db8::1:4"},
		"2001:db8::=0+2":     {"2001:db8:: slots=2"},
		"fe80::1%eth0=0+2":   {"[fe80::1%eth0]:2", "fe80::1%eth0:2", "fe80::1%eth0 slots=2"},
	} {
		for _, text := range texts {
			if shares, err := place(hosts(t, text), 0); describe(shares) != want {
				t.Errorf("%q: got %s, %v; want %s", text, describe(shares), err, want)
			}
		}
	}
}

func TestBadHostsNameTheCause(t *testing.T) {
	for want, texts := range map[string][]string{
		"names no host":      {"", "# a\n", ","},
		"not a host's name":  {"-oProxyCommand=x", "me@-V", "a;b", "$(a)", "a:", ":2", "me@", "a,4", "192.0.2", "[::1", "::1%$a", "a\x00", `"a"`, "a:2:2"},
		"not a user's name":  {"-l@a", "@a", "`a`@b", "a user=-l"},
		"not understood":     {"a b", "a 4 b", "a slots", "a slots=", "a slot=2", "a:2 binding=user:0"},
		"whole number":       {"a:x", "a:-1", "a slots=2.5", "a:99999999999999999999"},
		"slots twice":        {"a:2 slots=2", "a:2 2"},
		"not a range":        {"node[4-1]", "node[1,]", "node[]", "node[1-2", "node[a-c]", "node[1-2-3]", "n[1-99999999999999999999]"},
		"than 1048576 hosts": {"n[0-1048576]", "n[1-2000000000]", "a[1-999999]b[1-999999]c[1-999999]d[1-999999]", "a[1-600000],b[1-600000]"},
		"the port of a":      {"a port=0", "a port=-oX"},
		"line 3: the slots ": {"a\r\n\r\nb:two\r\n"},
		"over the limit":     {strings.Repeat("#", maxHostfile+1), strings.Repeat("n", 900) + "[1-1000000]"},
	} {
		for _, text := range texts {
			if list, err := ReadHosts(strings.NewReader(text)); !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("%.40q: got %v, %v; want %q", text, list, err, want)
			}
		}
	}
}

func FuzzReadHosts(f *testing.F) {
	f.Add("me@[fe80::1%eth0]:2, a slots = 2 # b\r\n-c")
	f.Fuzz(func(t *testing.T, text string) {
		list, _ := ReadHosts(strings.NewReader(text))
		for _, h := range list {
			if strings.HasPrefix(h.User, "-") || strings.HasPrefix(h.Name, "-") || h.Name == "" || strings.ContainsAny(h.String(), " \t\n\x00'\"`$\\;&|<>()*?~=") {
				t.Errorf("%q could be taken for more than a host", h)
			}
		}
	})
}

func TestPlacement(t *testing.T) {
	for _, c := range []struct {
		hosts         string
		ranks         int
		want, mapping string
	}{
		{"a:4,b:4,c:4", 5, "a=0+4 b=4+1", "(vector,(0,1,4),(1,1,1))"},
		{"a,b,c", 2, "a=0+1 b=1+1", "(vector,(0,2,1))"},
		{"a,b,c", 8, "a=0+3 b=3+3 c=6+2", "(vector,(0,2,3),(2,1,2))"},
		{"a,a,b", 6, "a=0+4 b=4+2", "(vector,(0,1,4),(1,1,2))"},
	} {
		shares, err := place(hosts(t, c.hosts), c.ranks)
		if describe(shares) != c.want || processMapping(shares) != c.mapping {
			t.Errorf("%d on %s: %s, %s, %v", c.ranks, c.hosts, describe(shares), processMapping(shares), err)
		}
	}
	for text, want := range map[string]string{"a:2,b": "4 ranks do not fit in the hosts' 3 slots", "a:0": "no slots"} {
		if _, err := place(hosts(t, text), 4); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("4 on %s: %v", text, err)
		}
	}
}

func TestTreeIsShallowAndHasEveryHostOnce(t *testing.T) {
	var all []share
	for i := range 1000 {
		all = append(all, share{Host{Name: fmt.Sprint("n", i, ".example")}, i, 1})
	}
	for fanout, wantDepth := range map[int]int{2: 9, DefaultFanout: 2, 1000: 1} {
		var visited []share
		var walk func([]share) int
		walk = func(below []share) (depth int) {
			parts := subtrees(below, fanout, len(visited) == 0)
			if len(parts) > fanout {
				t.Fatalf("%d branches with a fan-out of %d", len(parts), fanout)
			}
			for _, part := range parts {
				visited = append(visited, part[0])
				depth = max(depth, 1+walk(part[1:]))
			}
			return depth
		}
		if depth := walk(all); depth != wantDepth || !slices.Equal(visited, all) {
			t.Errorf("fan-out %d: depth %d, with %d hosts", fanout, depth, len(visited))
		}
	}
}

func TestOnlyTheTopStartsThisHost(t *testing.T) {
	own, _ := os.Hostname()
	shares, _ := place(hosts(t, "a.example,me@localhost,127.0.0.2,b.example"), 0)
	shares = append(shares, share{Host: Host{Name: own}})
	var got []string
	for _, part := range subtrees(shares, 1, true) {
		got = append(got, fmt.Sprint(part[0].Host, " ", len(part), " ", part[0].Host.isHere()))
	}
	if want := []string{"me@localhost 1 false", "127.0.0.2 1 false", own + " 1 true", "a.example 2 false"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
