package launch

// This file divides a machine's CPUs among its ranks.

import (
	"cmp"
	"fmt"
	"io/fs"
	"path"
	"slices"
)

// A core is those of its hardware threads that the job may use.
type core []int

// A topology is the cores of each NUMA node.
type topology [][]core

// readTopology groups the allowed CPUs as cpuDir, which is /sys/devices/system/cpu, says.
// A CPU of which it says nothing is a core by itself.
func readTopology(cpuDir fs.FS, allowed []int) (t topology) {
	nodes, cores := map[string]int{}, map[[2]string]int{}
	for _, cpu := range allowed {
		dir := fmt.Sprint("cpu", cpu)
		siblings, _ := fs.ReadFile(cpuDir, dir+"/topology/thread_siblings_list")
		socket, _ := fs.ReadFile(cpuDir, dir+"/topology/physical_package_id")
		node := string(socket) // A kernel without NUMA still has sockets.
		if links, _ := fs.Glob(cpuDir, dir+"/node[0-9]*"); len(links) > 0 {
			node = path.Base(links[0])
		}
		n, seen := nodes[node]
		if !seen {
			n, nodes[node], t = len(t), len(t), append(t, nil)
		}
		key := [2]string{node, cmp.Or(string(siblings), dir)}
		if _, seen := cores[key]; !seen {
			cores[key], t[n] = len(t[n]), append(t[n], nil)
		}
		t[n][cores[key]] = append(t[n][cores[key]], cpu)
	}
	return t
}

// threads gives each rank one CPU. Every core gets a rank before any gets a second.
func (t topology) threads(ranks int) (shares [][]int) {
	cores := slices.Concat(t...)
	var order []int
	for thread, more := 0, true; more; thread++ {
		more = false
		for _, c := range cores {
			if thread < len(c) {
				order, more = append(order, c[thread]), true
			}
		}
	}
	for rank := range ranks {
		shares = append(shares, []int{order[rank%len(order)]})
	}
	return shares
}

// wholeCores gives each rank the same number of cores, as many as can be with each rank
// inside one node. Neighbouring ranks share a node. With too few cores it gives threads.
func (t topology) wholeCores(ranks int) (shares [][]int) {
	each := len(slices.Concat(t...)) / ranks
	for each > 0 && t.room(each) < ranks {
		each--
	}
	if each == 0 {
		return t.threads(ranks)
	}
	// Nodes take ranks in turn, so that all of their memory channels are used.
	counts := make([]int, len(t))
	for n, left := 0, ranks; left > 0; n = (n + 1) % len(t) {
		if counts[n] < len(t[n])/each {
			counts[n]++
			left--
		}
	}
	for n, count := range counts {
		for i := range count {
			shares = append(shares, slices.Concat(t[n][i*each:(i+1)*each]...))
		}
	}
	return shares
}

// room is the number of ranks that can have so many cores each.
func (t topology) room(each int) (ranks int) {
	for _, cores := range t {
		ranks += len(cores) / each
	}
	return ranks
}
