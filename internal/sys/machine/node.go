package machine

import (
	"hash/fnv"
	"os"
)

// Node returns the same number in processes that run on one kernel and in one network
// namespace. Host names will not do, as two hosts may have the same. Without /proc all
// hosts look alike, which costs collectives only speed.
func Node() uint64 {
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	network, _ := os.Readlink("/proc/self/ns/net")
	h := fnv.New64a()
	_, _ = h.Write(append(boot, network...)) // which never fails
	return h.Sum64()
}
