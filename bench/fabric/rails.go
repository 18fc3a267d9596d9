package fabric

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/tryst/tryst/bench"
	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/internal/settings"
	"github.com/tryst/tryst/rdma"
)

// A Rail has one RDMA port of each host: the first of a link layer, the second, and so on, in the
// order of their names. Clusters are cabled so, and ports of different rails may have no path
// between them.
type Rail struct {
	Name string `json:"name"`
	Network
}

type port struct {
	Name      settings.PortName
	LinkLayer string
	Problem   string // why it cannot be used, if so
}

// A survey has the ports of one host.
type survey struct {
	Ports []port
	Error string
}

// surveyPorts lists the ports that the settings allow, whatever their state.
func surveyPorts() (s survey) {
	allowed, err := settings.Load(os.Environ())
	if err != nil {
		return survey{Error: err.Error()}
	}
	if !slices.Contains(allowed.Transports, "rdma") {
		return s
	}
	reports, err := rdma.Survey(rdma.Config{GID: allowed.RDMA.GID, PartitionKey: allowed.RDMA.PartitionKey})
	if err != nil && !errors.Is(err, rdma.ErrNoDevice) {
		return survey{Error: err.Error()}
	}
	for _, r := range reports {
		named := func(n settings.PortName) bool { return n == r.Name || n == settings.PortName{Device: r.Name.Device} }
		if len(allowed.RDMA.Ports) > 0 && !slices.ContainsFunc(allowed.RDMA.Ports, named) {
			continue
		}
		p := port{Name: r.Name, LinkLayer: r.LinkLayer}
		if r.Problem != nil {
			p.Problem = r.Problem.Error()
		}
		s.Ports = append(s.Ports, p)
	}
	slices.SortFunc(s.Ports, func(a, b port) int { // with mlx5_10 after mlx5_9
		return cmp.Or(len(a.Name.Device)-len(b.Name.Device), cmp.Compare(a.Name.Device, b.Name.Device), a.Name.Port-b.Name.Port)
	})
	return s
}

// layRails sorts the hosts' ports into rails, and returns the findings about those that cannot take part.
func (f *Fabric) layRails(surveys []survey) (findings []Finding) {
	byLayer := map[string][][]port{}
	for host, s := range surveys {
		if s.Error != "" {
			findings = append(findings, f.portFinding(host, "cannot list its ports: "+s.Error))
		}
		for _, p := range s.Ports {
			if byLayer[p.LinkLayer] == nil {
				byLayer[p.LinkLayer] = make([][]port, len(surveys))
			}
			byLayer[p.LinkLayer][host] = append(byLayer[p.LinkLayer][host], p)
		}
	}
	for _, layer := range slices.Sorted(maps.Keys(byLayer)) {
		ports := byLayer[layer]
		for n := range len(slices.MaxFunc(ports, func(a, b []port) int { return len(a) - len(b) })) {
			findings = append(findings, f.layRail(fmt.Sprintf("%s %d", layer, n+1), ports, n)...)
		}
	}
	return findings
}

// layRail makes a rail of the nth port of each host. A port that is down or missing is a fault where
// half of the hosts have theirs up. Elsewhere it is taken to have no cable by design.
func (f *Fabric) layRail(name string, ports [][]port, n int) (findings []Finding) {
	rail := Rail{name, Network{OneHost: f.OneHost}}
	join := func(host int, p port) {
		rail.Hosts = append(rail.Hosts, Host{Name: f.Hosts[host].Name, Rank: f.Hosts[host].Rank, Port: p.Name.String()})
	}
	for host, own := range ports {
		if n < len(own) && own[n].Problem == "" {
			join(host, own[n])
		}
	}
	up := len(rail.Hosts)
	for host, own := range ports {
		switch expected := 2*up >= len(ports); {
		case n >= len(own) && 2*up > len(ports):
			findings = append(findings, f.portFinding(host, fmt.Sprintf("has no port in rail %s, where %d other hosts have one", name, up)))
		case n >= len(own) || own[n].Problem == "":
		case expected:
			findings = append(findings, f.portFinding(host, fmt.Sprintf("%s cannot be used: %s", own[n].Name, own[n].Problem)))
		default:
			f.Untested = append(f.Untested, fmt.Sprintf("%s %s: %s", f.Hosts[host].Name, own[n].Name, own[n].Problem))
		}
	}
	// A port that only one host has is tested against a port of a host that has fewer.
	for host, own := range ports {
		if len(rail.Hosts) == 1 && len(own) > 0 && len(own) <= n && own[0].Problem == "" {
			join(host, own[0])
		}
	}
	switch len(rail.Hosts) {
	case 0:
	case 1:
		f.Untested = append(f.Untested, rail.Hosts[0].Label()+": no other host has a port to test it with")
	default:
		slices.SortFunc(rail.Hosts, func(a, b Host) int { return a.Rank - b.Rank })
		f.Rails = append(f.Rails, rail)
	}
	return findings
}

func (f *Fabric) portFinding(host int, text string) Finding {
	return Finding{"port", []string{f.Hosts[host].Name}, f.Hosts[host].Name + " " + text}
}

// covers reports whether the job's own links have tested every port that works.
func (f *Fabric) covers(surveys []survey) bool {
	return !slices.ContainsFunc(f.Links, func(l Link) bool { return l.Transport != "rdma" }) &&
		!slices.ContainsFunc(surveys, func(s survey) bool {
			return len(slices.DeleteFunc(slices.Clone(s.Ports), func(p port) bool { return p.Problem != "" })) > 1
		})
}

// test is called by every host, with its rank in the job. It leaves the results on the first host,
// which need not be in the rail.
func (r *Rail) test(ctx context.Context, rank int, hosts *engine.Comm, o bench.Options, limits Limits, progress func(done int)) error {
	members, err := r.split(ctx, hosts, rank)
	if err != nil {
		return err
	}
	var results []Network
	if members != nil {
		t := tournament{members, &r.Network, limits, func(ctx context.Context, pair *engine.Comm, from, to Host) (Link, error) {
			return testPorts(ctx, pair, []Host{from, to}[pair.Rank()].Port, r.OneHost, o)
		}}
		if err := errors.Join(t.run(ctx, progress), members.Close(ctx)); err != nil {
			return err
		}
		if rank == r.Hosts[0].Rank {
			results = append(results, r.Network)
		}
	}
	all, err := bench.Collect(ctx, hosts, results)
	if all != nil {
		r.Network = slices.Concat(all...)[0]
	}
	return err
}
