package launch

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tryst/tryst/internal/settings"
	"github.com/tryst/tryst/internal/startup/pmi"
)

// hostVariables describe a login or a host, so they do not go to other hosts.
var hostVariables = []string{
	"HOME", "USER", "LOGNAME", "SHELL", "MAIL", "HOST", "HOSTNAME", "TMPDIR", "DISPLAY", "XAUTHORITY", "KRB5CCNAME",
	"SSH_AGENT_PID", "SSH_AUTH_SOCK", "SSH_CLIENT", "SSH_CONNECTION", "SSH_TTY",
	"DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR", "XDG_SESSION_ID",
}

// rankVariables make a process a rank of some job, and must not reach a new one.
var rankVariables = []string{settings.Rank, settings.Size, settings.Root, pmi.FD, pmi.Rank, pmi.Size, pmi.JobID, pmi.Watcher}

// identity returns the variables that tell a rank which it is, and where its socket to the keeper is.
func (p plan) identity(rank int, socketInode uint64) []string {
	if p.AtRoot {
		return []string{settings.Rank + "=" + strconv.Itoa(rank), pmi.Watcher + "=" + fmt.Sprintf(pmi.WatcherFormat, childFD, socketInode)}
	}
	return []string{pmi.FD + "=" + strconv.Itoa(childFD), pmi.Rank + "=" + strconv.Itoa(rank), pmi.Size + "=" + strconv.Itoa(p.Size)}
}

func variableName(entry string) string {
	name, _, _ := strings.Cut(entry, "=")
	return name
}

func without(environ []string, names ...string) []string {
	return slices.DeleteFunc(slices.Clone(environ), func(entry string) bool { return slices.Contains(names, variableName(entry)) })
}

// overlay keeps the last entry for each name.
func overlay(environ, over []string) (merged []string) {
	all, last := slices.Concat(environ, over), map[string]int{}
	for i, entry := range all {
		last[variableName(entry)] = i
	}
	for i, entry := range all {
		if last[variableName(entry)] == i {
			merged = append(merged, entry)
		}
	}
	return merged
}

// lookupTimeout bounds the wait for the address of a host's ifhn.
const lookupTimeout = 2 * time.Second

// preferInterface has the host's ranks publish the address that its entry names with
// ifhn, unless the job has chosen its interfaces.
func (k *keeper) preferInterface(env []string) []string {
	if s, _ := settings.Load(env); k.Host.Interface == "" || len(s.Interfaces) > 0 {
		return env
	}
	ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
	defer cancel()
	named, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", k.Host.Interface)
	own, _ := net.InterfaceAddrs()
	for _, address := range own {
		prefix, err := netip.ParsePrefix(address.String())
		if ip := prefix.Addr(); err == nil && slices.ContainsFunc(named, func(a netip.Addr) bool { return a.Unmap() == ip }) {
			return overlay(env, []string{settings.Interfaces + "=" + netip.PrefixFrom(ip, ip.BitLen()).String()})
		}
	}
	k.output.report(fmt.Sprintf("ifhn=%s is no address of %s, so its ranks use all of its interfaces", k.Host.Interface, k.Host))
	return env
}
