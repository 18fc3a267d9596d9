package rdma

// What sysfs says of the host's ports, without opening any.

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/Mellanox/rdmamap"
	"golang.org/x/sys/unix"
)

const noNode = -1

var nodeDir = "/sys/devices/system/node"

// libibverbs looks for devices under SYSFS_PATH if that is set, so the list of ports must too.
func init() {
	if root := os.Getenv("SYSFS_PATH"); root != "" {
		rdmamap.RdmaClassDir = filepath.Join(root, "class/infiniband")
	}
}

// A listing is a port as sysfs shows it.
type listing struct {
	device           string
	number           int
	state, linkLayer string
	gigabits         float64
	node             int // the device's NUMA node, or noNode
	siteClass        int // the traffic class that the administrator has set for the port, or 0
}

func (l listing) name() PortName { return PortName{Device: l.device, Port: l.number} }

// listPorts gives the host's ports, best first. Speed and link layer come before
// nearness, or ranks on different sockets would choose different fabrics.
func listPorts() []listing {
	var ports []listing
	for _, device := range rdmamap.GetRdmaDeviceList() {
		for _, name := range rdmamap.GetPorts(device) {
			if number, err := strconv.Atoi(name); err == nil {
				ports = append(ports, readListing(device, number))
			}
		}
	}
	if len(ports) < 2 {
		return ports
	}
	distances := nodeDistances()
	distance := func(l listing) int { return cmp.Or(distances[l.node], math.MaxInt) }
	slices.SortFunc(ports, func(a, b listing) int {
		return cmp.Or(
			cmp.Compare(b.gigabits, a.gigabits),
			cmp.Compare(b.linkLayer, a.linkLayer), // InfiniBand, then Ethernet
			cmp.Compare(distance(a), distance(b)),
			cmp.Compare(a.device, b.device), cmp.Compare(a.number, b.number))
	})
	return ports
}

func readListing(device string, number int) listing {
	l := listing{device: device, number: number, node: noNode}
	deviceDir := filepath.Join(rdmamap.RdmaClassDir, device)
	portDir := filepath.Join(deviceDir, rdmamap.RdmaPortsdir, strconv.Itoa(number))
	_, l.state, _ = strings.Cut(attribute(portDir, "state"), ": ")
	l.linkLayer = attribute(portDir, "link_layer")
	// A port that is down may have no rate, and a virtual device has no node.
	_, _ = fmt.Sscan(attribute(portDir, "rate"), &l.gigabits)
	_, _ = fmt.Sscan(attribute(deviceDir, "device/numa_node"), &l.node)
	// Only NVIDIA's own driver has this file.
	_, _ = fmt.Sscanf(attribute(deviceDir, fmt.Sprintf("tc/%d/traffic_class", number)), "Global tclass=%d", &l.siteClass)
	return l
}

// attribute is empty for a file that cannot be read.
func attribute(dir, name string) string {
	text, _ := os.ReadFile(filepath.Join(dir, name))
	return strings.TrimSpace(string(text))
}

// nodeDistances gives, for each NUMA node, the sum of its distances from the CPUs
// that this process may use. So a rank that is not bound prefers no node.
func nodeDistances() map[int]int {
	var allowed unix.CPUSet
	if unix.SchedGetaffinity(os.Getpid(), &allowed) != nil {
		return nil
	}
	distances := map[int]int{}
	nodes := numbered(nodeDir, "node")
	for _, from := range nodes {
		dir := filepath.Join(nodeDir, "node"+strconv.Itoa(from))
		cpus := slices.DeleteFunc(numbered(dir, "cpu"), func(cpu int) bool { return !allowed.IsSet(cpu) })
		// The row has a column for each node that exists, whatever its number.
		row := strings.Fields(attribute(dir, "distance"))
		for i := range min(len(row), len(nodes)) {
			distance, _ := strconv.Atoi(row[i])
			distances[nodes[i]] += distance * len(cpus)
		}
	}
	return distances
}

// numbered gives, in order, the numbers that follow prefix in the names in dir.
func numbered(dir, prefix string) (numbers []int) {
	entries, _ := os.ReadDir(dir) // a kernel without NUMA has none
	for _, entry := range entries {
		digits, ok := strings.CutPrefix(entry.Name(), prefix)
		if n, err := strconv.Atoi(digits); ok && err == nil {
			numbers = append(numbers, n)
		}
	}
	slices.Sort(numbers)
	return numbers
}
