package kernelview

import (
	"slices"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"
)

const (
	tickBits = 20 // a tick is about a millisecond
	slots    = 2048

	// A thread adds its weight to its process's Threads, which so holds three counts of 16 bits.
	asleep  = 1 << 32
	waiting = asleep + 1
	running = asleep + 1<<16

	taskDead = 0x80 // the kernel's TASK_DEAD
)

// A thread is a value of the map of threads, whose keys are the addresses of the job's tasks.
type thread struct{ Process, Weight uint64 }

// A process is a value of the map of processes, whose keys are never used again, as IDs are.
type process struct {
	PID             uint64 // in its own namespace, as its trace has it
	Threads         uint64
	Last            uint64 // when Threads last changed
	Retransmissions uint64
	// Stalls is a ring of sums that only grow. A stall is added to the slot of the tick in which it ends.
	Stalls [slots]uint64
}

// The offsets of fields, and of the programs' variables on the stack.
const (
	atProcess         = int16(unsafe.Offsetof(thread{}.Process))
	atWeight          = int16(unsafe.Offsetof(thread{}.Weight))
	atPID             = int16(unsafe.Offsetof(process{}.PID))
	atThreads         = int16(unsafe.Offsetof(process{}.Threads))
	atLast            = int16(unsafe.Offsetof(process{}.Last))
	atRetransmissions = int16(unsafe.Offsetof(process{}.Retransmissions))
	atStalls          = int16(unsafe.Offsetof(process{}.Stalls))

	key, scratch, newThread = -8, -16, -32
)

// An assembler writes the programs. In all of them R6 has the tracepoint's arguments, and R7 a thread.
type assembler struct {
	layout
	threads, processes, sockets *ebpf.Map
	blank                       *ebpf.Map // one zero process, as the stack is too small for it
	namespace                   unix.Stat_t
	pid                         int   // of this process, in that namespace
	clock                       int64 // this process's CLOCK_MONOTONIC less the kernel's
}

type code = asm.Instructions

// onFork follows this process's descendants. One gets a place among the processes with its second
// thread, as every Go program does at once, so that the commands of a wrapper script take no room.
func (a *assembler) onFork() []code {
	return []code{
		argument(asm.R7, 1), read(asm.R8, asm.R7, a.taskPID, asm.Word), read(asm.R9, asm.R7, a.taskTGID, asm.Word),
		setKey(1), call(asm.FnMapDeleteElem, a.threads), // in case the end of the address's last task was missed
		setKey(0), call(asm.FnMapLookupElem, a.threads),
		{asm.JEq.Reg(asm.R8, asm.R9, "process"), asm.JEq.Imm(asm.R0, 0, "exit"), asm.Mov.Reg(asm.R7, asm.R0)},

		a.findProcess(), {asm.JNE.Imm(asm.R0, 0, "thread"), asm.LoadMapValue(asm.R3, a.blank.FD(), 0)},
		update(a.processes), a.findProcess(), {asm.JEq.Imm(asm.R0, 0, "thread"), asm.Mov.Reg(asm.R9, asm.R0)},
		argument(asm.R8, 0), read(asm.R8, asm.R8, a.taskLeader, asm.DWord), read(asm.R8, asm.R8, a.taskIDs, asm.DWord),
		read(asm.R0, asm.R8, a.idsLevel, asm.Word), {asm.Mul.Imm(asm.R0, a.idSize), asm.Add.Reg(asm.R8, asm.R0)},
		read(asm.R0, asm.R8, a.idsNumbers+a.idNumber, asm.Word),
		{asm.StoreMem(asm.R9, atPID, asm.R0, asm.DWord), asm.LoadImm(asm.R8, running, asm.DWord)},
		a.weigh("thread"),
		{asm.LoadMem(asm.R0, asm.R7, atProcess, asm.DWord), asm.Ja.Label("add")},

		label("process"), {asm.JNE.Imm(asm.R0, 0, "name")},
		{asm.LoadImm(asm.R1, int64(a.namespace.Dev), asm.DWord), asm.LoadImm(asm.R2, int64(a.namespace.Ino), asm.DWord)},
		address(asm.R3, scratch),
		{asm.Mov.Imm(asm.R4, 8), asm.FnGetNsCurrentPidTgid.Call(), asm.JNE.Imm(asm.R0, 0, "exit")},
		{asm.LoadMem(asm.R0, asm.RFP, scratch+4, asm.Word), asm.JNE.Imm(asm.R0, int32(a.pid), "exit")},
		label("name"), {asm.FnKtimeGetNs.Call(), asm.LSh.Imm(asm.R0, 32), asm.Or.Reg(asm.R0, asm.R9)},

		label("add"),
		{asm.StoreMem(asm.RFP, newThread+atProcess, asm.R0, asm.DWord), asm.Mov.Imm(asm.R0, 0)},
		{asm.StoreMem(asm.RFP, newThread+atWeight, asm.R0, asm.DWord)},
		setKey(1), address(asm.R3, newThread), update(a.threads),
		a.findThread("exit"), {asm.LoadImm(asm.R8, waiting, asm.DWord)}, a.weigh("added"),
	}
}

// onSwitch has the arguments preempted, previous and next.
func (a *assembler) onSwitch() []code {
	return []code{
		setKey(1), a.findThread("next"),
		argument(asm.R9, 1), read(asm.R9, asm.R9, a.taskState, asm.Word), argument(asm.R0, 0),
		{asm.LoadImm(asm.R8, waiting, asm.DWord), asm.JNE.Imm(asm.R0, 0, "out"), asm.JEq.Imm(asm.R9, 0, "out")},
		{asm.Mov.Imm(asm.R8, 0), asm.JSet.Imm(asm.R9, taskDead, "out"), asm.LoadImm(asm.R8, asleep, asm.DWord)},
		label("out"), a.weigh("weighed"),
		{asm.JNE.Imm(asm.R8, 0, "next")}, setKey(1), call(asm.FnMapDeleteElem, a.threads),

		label("next"), setKey(2), a.findThread("exit"), {asm.LoadImm(asm.R8, running, asm.DWord)}, a.weigh("in"),
	}
}

// onWakeup ignores a thread that is woken before it has left its CPU.
func (a *assembler) onWakeup() []code {
	return []code{
		setKey(0), a.findThread("exit"),
		{asm.LoadMem(asm.R0, asm.R7, atWeight, asm.DWord), asm.JNE.Imm32(asm.R0, 0, "exit")},
		{asm.LoadImm(asm.R8, waiting, asm.DWord)}, a.weigh("woken"),
	}
}

// onUse notes whose a TCP socket is, since it retransmits in an interrupt of any process.
func (a *assembler) onUse() []code {
	return []code{
		{asm.FnGetCurrentTask.Call(), asm.StoreMem(asm.RFP, key, asm.R0, asm.DWord)}, a.findThread("exit"),
		argument(asm.R8, 0), read(asm.R0, asm.R8, a.socketProtocol, asm.Half), {asm.JNE.Imm(asm.R0, unix.IPPROTO_TCP, "exit")},
		setKey(0), call(asm.FnMapLookupElem, a.sockets), {asm.JNE.Imm(asm.R0, 0, "exit")},
		{asm.Mov.Reg(asm.R3, asm.R7), asm.Add.Imm(asm.R3, int32(atProcess))}, update(a.sockets),
	}
}

func (a *assembler) onDestroy() []code {
	return []code{setKey(0), call(asm.FnMapDeleteElem, a.sockets)}
}

func (a *assembler) onRetransmit() []code {
	var sent code
	if a.tracesFailures {
		sent = append(argument(asm.R0, 2), asm.JNE.Imm32(asm.R0, 0, "exit"))
	}
	return []code{
		sent, setKey(0), call(asm.FnMapLookupElem, a.sockets),
		{asm.JEq.Imm(asm.R0, 0, "exit"), asm.LoadMem(asm.R0, asm.R0, 0, asm.DWord), asm.StoreMem(asm.RFP, key, asm.R0, asm.DWord)},
		call(asm.FnMapLookupElem, a.processes),
		{asm.JEq.Imm(asm.R0, 0, "exit"), asm.Mov.Imm(asm.R1, 1), asm.AddAtomic.Mem(asm.R0, asm.R1, asm.DWord, atRetransmissions)},
	}
}

// weigh gives the thread the weight in R8, and ends at a label of that name. If its process had a
// thread waiting and none running, the time since the last change was a stall.
//
// CPUs do this at once, with no lock. Each reads Threads before it exchanges Last and changes it
// after, so whichever gets a stretch of time has also seen the counts that held during it.
func (a *assembler) weigh(end string) code {
	exchange := asm.Xchg.Mem(asm.R9, asm.R2, asm.DWord, atLast)
	exchange.Constant = int64(asm.Xchg >> 8) // or else v0.22.0 of the package encodes an addition
	return slices.Concat(a.findProcess(), code{
		asm.JEq.Imm(asm.R0, 0, end), asm.Mov.Reg(asm.R9, asm.R0),
		asm.FnKtimeGetNs.Call(), asm.LoadImm(asm.R1, a.clock, asm.DWord), asm.Add.Reg(asm.R0, asm.R1),

		asm.LoadMem(asm.R1, asm.R9, atThreads, asm.DWord),
		asm.Mov.Reg(asm.R2, asm.R0), exchange,
		asm.Mov.Reg(asm.R3, asm.R8), asm.LoadMem(asm.R4, asm.R7, atWeight, asm.DWord), asm.Sub.Reg(asm.R3, asm.R4),
		asm.AddAtomic.Mem(asm.R9, asm.R3, asm.DWord, atThreads), asm.StoreMem(asm.R7, atWeight, asm.R8, asm.DWord),

		asm.JEq.Imm32(asm.R1, 0, end), asm.JGE.Imm32(asm.R1, running-asleep, end),
		asm.Mov.Reg(asm.R3, asm.R0), asm.Sub.Reg(asm.R3, asm.R2), asm.JSLE.Imm(asm.R3, 0, end),
		asm.RSh.Imm(asm.R0, tickBits), asm.And.Imm(asm.R0, slots-1), asm.LSh.Imm(asm.R0, 3), asm.Add.Reg(asm.R9, asm.R0),
		asm.AddAtomic.Mem(asm.R9, asm.R3, asm.DWord, atStalls),
	}, label(end))
}

// findThread looks the key up.
func (a *assembler) findThread(otherwise string) code {
	return append(call(asm.FnMapLookupElem, a.threads), asm.JEq.Imm(asm.R0, 0, otherwise), asm.Mov.Reg(asm.R7, asm.R0))
}

// findProcess makes the thread's process the key, and looks it up.
func (a *assembler) findProcess() code {
	return slices.Concat(code{asm.LoadMem(asm.R0, asm.R7, atProcess, asm.DWord), asm.StoreMem(asm.RFP, key, asm.R0, asm.DWord)},
		call(asm.FnMapLookupElem, a.processes))
}

func program(body []code) code {
	return slices.Concat(code{asm.Mov.Reg(asm.R6, asm.R1)}, slices.Concat(body...), label("exit"), code{asm.Mov.Imm(asm.R0, 0), asm.Return()})
}

func label(name string) code { return code{asm.Mov.Reg(asm.R6, asm.R6).WithSymbol(name)} }

func argument(to asm.Register, index int16) code {
	return code{asm.LoadMem(to, asm.R6, 8*index, asm.DWord)}
}

func setKey(index int16) code {
	return append(argument(asm.R0, index), asm.StoreMem(asm.RFP, key, asm.R0, asm.DWord))
}

func address(to asm.Register, variable int32) code {
	return code{asm.Mov.Reg(to, asm.RFP), asm.Add.Imm(to, variable)}
}

// call calls a map's function with the key.
func call(f asm.BuiltinFunc, m *ebpf.Map) code {
	return append(address(asm.R2, key), asm.LoadMapPtr(asm.R1, m.FD()), f.Call())
}

// update adds the key, with the value that R3 points to.
func update(m *ebpf.Map) code {
	return slices.Concat(code{asm.Mov.Imm(asm.R4, int32(ebpf.UpdateNoExist))}, call(asm.FnMapUpdateElem, m))
}

// read loads a field of one of the kernel's structures.
func read(to, from asm.Register, offset int32, size asm.Size) code {
	return slices.Concat(code{asm.Mov.Reg(asm.R3, from), asm.Add.Imm(asm.R3, offset), asm.Mov.Imm(asm.R2, int32(size.Sizeof()))},
		address(asm.R1, scratch), code{asm.FnProbeReadKernel.Call(), asm.LoadMem(to, asm.RFP, scratch, size)})
}
