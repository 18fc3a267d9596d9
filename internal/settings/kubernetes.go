package settings

import (
	"slices"
	"strings"
)

// isServiceLink reports whether a variable is one of those that Kubernetes gives every
// container for each Service. They begin with the Service's name, which may be tryst's.
func isServiceLink(name, value string) bool {
	if strings.HasSuffix(name, "_SERVICE_HOST") || strings.Contains(name+"_", "_SERVICE_PORT_") {
		return true
	}
	return slices.ContainsFunc([]string{"TCP", "UDP", "SCTP"}, func(protocol string) bool {
		if strings.HasSuffix(name, "_PORT") && strings.HasPrefix(value, strings.ToLower(protocol)+"://") {
			return true
		}
		// The rest are NAME_PORT_80_TCP, and that with _PROTO, _PORT or _ADDR.
		end := strings.LastIndex(name+"_", "_"+protocol+"_")
		return end > 0 && strings.HasSuffix(strings.TrimRight(name[:end], "0123456789"), "_PORT_")
	})
}
