package rdma

import (
	"encoding/binary"
	"encoding/hex"
	"log/slog"
	"net/netip"
	"strings"
	"testing"

	"github.com/tryst/tryst/cgo"
	"github.com/tryst/tryst/internal/transport"
)

type loggingHost struct {
	transport.Host
	t *testing.T
}

func (h loggingHost) Logger() *slog.Logger { return slog.New(slog.NewTextHandler(h.t.Output(), nil)) }

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got error %v, want one with %q", err, part)
		}
	}
}

func gid(index int, address string, v2 bool) cgo.GID {
	return cgo.GID{Port: 1, Index: index, Address: netip.MustParseAddr(address).As16(), RoCEv2: v2}
}

func infiniBandHello() hello {
	return hello{
		Version: 1, Fabric: infiniBand, ReadsOut: 16, ReadsIn: 8, LID: 0x0102, MTU: 4096,
		Pair: 0x030405, PSN: 0x060708, MaxMessage: 1 << 30, GID: gid(0, "fe80::1", false).Address,
		Lender: 9, TrialAddress: 10, TrialKey: 11,
	}
}

func TestHelloFormat(t *testing.T) {
	encoded, err := binary.Append(nil, binary.LittleEndian, infiniBandHello())
	must(t, err)
	const want = "0100" + "00" + "00" + "1008" + "0201" + "0010" + "05040300" + "08070600" + "00000040" + "fe800000000000000000000000000001" +
		"0900000000000000" + "0a00000000000000" + "0b000000"
	if got := hex.EncodeToString(encoded); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestNegotiation(t *testing.T) {
	ours, theirs := infiniBandHello(), infiniBandHello()
	theirs.LID, theirs.Pair, theirs.PSN, theirs.MTU, theirs.ReadsOut, theirs.ReadsIn, theirs.GID[15] = 7, 8, 9, 1024, 4, 2, 2
	want := cgo.Path{Pair: 8, LID: 7, GID: theirs.GID, MTU: 1024, SendPSN: ours.PSN, RecvPSN: 9, ReadsOut: 2, ReadsIn: 4}
	if got, err := negotiate(ours, theirs); got != want {
		t.Errorf("got %+v (%v), want %+v", got, err, want)
	}
	theirs.GID[7] = 1
	if got, err := negotiate(ours, theirs); !got.Global {
		t.Errorf("the path to another subnet is %+v (%v)", got, err)
	}

	for _, test := range []struct {
		want  string
		spoil func(*hello)
	}{
		{"version 2", func(h *hello) { h.Version = 2 }},
		{"RoCE v2 over IPv4", func(h *hello) { h.Fabric = roceV2IPv4 }},
		{"unknown fabric", func(h *hello) { h.Fabric = 200 }},
		{"impossible", func(h *hello) { h.MTU = 1500 }},
		{"impossible", func(h *hello) { h.MaxMessage = 0 }},
		{"impossible", func(h *hello) { h.ReadsIn = 0 }},
		{"impossible", func(h *hello) { h.Pair = numberLimit }},
	} {
		theirs := infiniBandHello()
		test.spoil(&theirs)
		_, err := negotiate(ours, theirs)
		wantError(t, err, test.want)
	}
}

func TestShareAlwaysLeavesEachLinkOne(t *testing.T) {
	const spare = 100
	s, held, total := share{spare: spare}, make([]int, 200), 0
	for i := range held {
		for s.allows(held[i]) {
			s.take(&held[i])
			total++
		}
		if held[i] < 1 || held[i] > spare/2+1 {
			t.Fatalf("link %d holds %d", i, held[i])
		}
	}
	if total != spare+len(held) {
		t.Errorf("the links hold %d in all", total)
	}
	for i := range held {
		for held[i] > 0 {
			s.give(&held[i])
		}
	}
	if s.spare != spare {
		t.Errorf("%d are spare after all were returned", s.spare)
	}
}
