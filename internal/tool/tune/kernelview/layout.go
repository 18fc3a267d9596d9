package kernelview

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/cilium/ebpf/btf"
)

// A layout is what differs between kernels: mostly the offsets of fields, in bytes.
type layout struct {
	taskPID, taskTGID, taskState, taskLeader, taskIDs int32
	idsLevel, idsNumbers, idNumber, idSize            int32
	socketProtocol                                    int32
	// socketUse is a tracepoint that a process passes when it uses the socket that is its first argument.
	socketUse string
	// tracesFailures says that tcp_retransmit_skb also fires, with an error, when nothing was sent.
	tracesFailures bool
}

func readLayout() (l layout, err error) {
	spec, err := btf.LoadKernelSpec()
	if err != nil {
		return l, err
	}
	var task, ids, id, socket *btf.Struct
	err = cmp.Or(spec.TypeByName("task_struct", &task), spec.TypeByName("pid", &ids), spec.TypeByName("upid", &id), spec.TypeByName("sock", &socket))
	if err != nil {
		return l, err
	}
	offset := func(s *btf.Struct, names ...string) int32 {
		bits, found := findMember(s, names)
		if !found {
			err = fmt.Errorf("struct %s has no field %s", s.Name, names[0])
		}
		return int32(bits.Bytes())
	}
	l = layout{
		taskPID: offset(task, "pid"), taskTGID: offset(task, "tgid"), taskState: offset(task, "__state", "state"),
		taskLeader: offset(task, "group_leader"), taskIDs: offset(task, "thread_pid"),
		idsLevel: offset(ids, "level"), idsNumbers: offset(ids, "numbers"), idNumber: offset(id, "nr"), idSize: int32(id.Size),
		socketProtocol: offset(socket, "sk_protocol"),
		socketUse:      "sock_send_length", tracesFailures: countArguments(spec, "tcp_retransmit_skb") > 2,
	}
	if countArguments(spec, l.socketUse) == 0 {
		l.socketUse = "tcp_rcv_space_adjust" // before Linux 6.3; a rank reads a greeting from each of its sockets
	}
	return l, err
}

// findMember also looks inside members that have no name.
func findMember(t btf.Type, names []string) (btf.Bits, bool) {
	var members []btf.Member
	switch t := t.(type) {
	case *btf.Struct:
		members = t.Members
	case *btf.Union:
		members = t.Members
	}
	for _, m := range members {
		if slices.Contains(names, m.Name) {
			return m.Offset, m.BitfieldSize == 0
		}
		if m.Name == "" {
			if inner, found := findMember(m.Type, names); found {
				return m.Offset + inner, true
			}
		}
	}
	return 0, false
}

// countArguments returns 0 if the kernel has no such tracepoint.
func countArguments(spec *btf.Spec, tracepoint string) int {
	var name *btf.Typedef
	if spec.TypeByName("btf_trace_"+tracepoint, &name) == nil {
		if pointer, ok := name.Type.(*btf.Pointer); ok {
			if function, ok := pointer.Target.(*btf.FuncProto); ok {
				return len(function.Params) - 1 // the first is the tracer's own
			}
		}
	}
	return 0
}
