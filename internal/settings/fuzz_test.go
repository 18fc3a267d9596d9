package settings

import (
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/tryst/tryst/rendezvous"
)

// FuzzLoad takes an environment, one variable to a line.
func FuzzLoad(f *testing.F) {
	for _, setting := range Table {
		for _, value := range []string{setting.Default, "1", "-1", "a:1,b", "[::1]:7000", "10.0.0.0/8"} {
			f.Add(setting.Name + "=" + value + "\n" + Size + "=2")
		}
	}
	f.Add(prefix + "UNKNOWN=1")
	f.Fuzz(func(t *testing.T, text string) {
		const secret = "a secret that no fuzzer guesses"
		s, err := Load(append(strings.Split(text, "\n"), Secret+"="+secret))
		if err != nil {
			if message := err.Error(); !strings.Contains(message, prefix) || strings.Contains(message, secret) && !strings.Contains(text, secret) {
				t.Errorf("the error should name a variable, and not the secret: %v", err)
			}
			return
		}
		_, _, rootErr := net.SplitHostPort(s.Root)
		switch {
		case len(s.Transports) == 0, slices.ContainsFunc(s.Transports, func(name string) bool { return !slices.Contains(transports, name) }),
			!slices.Contains(rendezvous.Forceable(), s.Protocol), s.PeerTimeout <= 0,
			s.Rank < -1, s.Size < 0, s.Size > MaxSize, s.Size > 0 && s.Rank >= s.Size,
			s.Root != "" && rootErr != nil, s.Secret != secret:
			t.Errorf("accepted %+v", s)
		}
	})
}
