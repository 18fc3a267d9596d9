package cgo

// Invariant for unsafe in this file and queues.go: every pointer that is kept
// refers to memory that C allocated, and is dropped when C frees it.

/*
#cgo LDFLAGS: -ldl
#cgo noescape tv_next_event
#cgo nocallback tv_next_event
#include <stdlib.h>
#include "bridge.h"
*/
import "C"

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"sync"
	"syscall"
	"unsafe"
)

// The build fails here if a constant of verbs.go differs from the ABI's.
var _ = [1]struct{}{}[(int(LocalWrite)^C.TV_ACCESS_LOCAL_WRITE)|
	(int(RemoteWrite)^C.TV_ACCESS_REMOTE_WRITE)|
	(int(RemoteRead)^C.TV_ACCESS_REMOTE_READ)|
	(int(RelaxedOrdering)^C.TV_ACCESS_RELAXED_ORDERING)|
	(int(Write)^C.TV_WR_RDMA_WRITE)|
	(int(Send)^C.TV_WR_SEND)|
	(int(Read)^C.TV_WR_RDMA_READ)|
	(Batch^C.TV_BATCH)]

var loadOnce = sync.OnceValue(func() error { return load("libibverbs.so.1") })

func load(library string) error {
	name := C.CString(library)
	defer C.free(unsafe.Pointer(name))
	reason := C.tv_load(name)
	if reason == nil {
		return nil
	}
	defer C.free(unsafe.Pointer(reason))
	return fmt.Errorf("cannot load libibverbs (%s): install rdma-core 32 or later (Debian: libibverbs1 and ibverbs-providers)", C.GoString(reason))
}

type device struct {
	context *C.struct_tv_context
	domain  *C.struct_tv_pd
	limits  Limits
}

// Open opens the device that the kernel knows by name.
func Open(name string) (Device, error) {
	if err := loadOnce(); err != nil {
		return nil, err
	}
	var count C.int
	list, err := C.tv_get_device_list(&count)
	if list == nil {
		return nil, fmt.Errorf("%w: load the ib_uverbs kernel module", failed("ibv_get_device_list", err))
	}
	defer C.tv_free_device_list(list)
	for _, entry := range unsafe.Slice(list, count) {
		if C.GoString(&entry.name[0]) == name {
			return open(entry)
		}
	}
	return nil, fmt.Errorf("libibverbs cannot see %q: install its provider (Debian: ibverbs-providers), and in a container pass in /dev/infiniband", name)
}

func open(entry *C.struct_tv_device) (Device, error) {
	context, err := C.tv_open_device(entry)
	if context == nil {
		return nil, fmt.Errorf("%w: check that this user may read and write /dev/infiniband/uverbs*", failed("ibv_open_device", err))
	}
	d := &device{context: context}
	if err := d.prepare(entry); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

func (d *device) prepare(entry *C.struct_tv_device) error {
	var attr C.struct_tv_device_attr
	if err := check("ibv_query_device", C.tv_query_device(d.context, &attr)); err != nil {
		return err
	}
	d.limits = Limits{
		IWARP:           entry.transport_type == C.TV_TRANSPORT_IWARP,
		Ports:           int(attr.phys_port_cnt),
		SendDepth:       int(attr.max_qp_wr),
		ReceiveDepth:    int(attr.max_srq_wr),
		CompletionDepth: int(attr.max_cqe),
		ReadsOut:        int(attr.max_qp_init_rd_atom),
		ReadsIn:         int(attr.max_qp_rd_atom),
	}
	domain, err := C.tv_alloc_pd(d.context)
	if domain == nil {
		return failed("ibv_alloc_pd", err)
	}
	d.domain = domain
	return syscall.SetNonblock(d.EventFD(), true)
}

func (d *device) Limits() Limits { return d.limits }

func (d *device) queryPort(number int) (attr C.struct_tv_port_attr, err error) {
	err = check("ibv_query_port", C.tv_query_port(d.context, C.uint8_t(number), &attr))
	return attr, err
}

func (d *device) Port(number int) (Port, error) {
	attr, err := d.queryPort(number)
	if err != nil {
		return Port{}, err
	}
	ethernet := attr.link_layer == C.TV_LINK_LAYER_ETHERNET
	return Port{
		Active:     attr.state == C.TV_PORT_ACTIVE,
		Ethernet:   ethernet,
		NeedsGID:   ethernet || attr.flags&C.TV_QPF_GRH_REQUIRED != 0,
		LID:        uint16(attr.lid),
		MTU:        128 << min(max(int(attr.active_mtu), C.TV_MTU_256), C.TV_MTU_4096),
		MaxMessage: int(attr.max_msg_sz),
	}, nil
}

func (d *device) GIDs() ([]GID, error) {
	room := 1
	for number := 1; number <= d.limits.Ports; number++ {
		attr, err := d.queryPort(number)
		if err != nil {
			return nil, err
		}
		room += int(attr.gid_tbl_len)
	}
	// The answer, which has only the valid entries, must fit one attribute of an ioctl.
	room = min(room, math.MaxUint16/C.sizeof_struct_tv_gid_entry)
	entries := make([]C.struct_tv_gid_entry, room)
	count := C.tv_query_gid_table(d.context, &entries[0], C.size_t(room))
	if count < 0 {
		return nil, check("ibv_query_gid_table", C.int(count))
	}
	gids := make([]GID, count)
	for i, entry := range entries[:count] {
		gids[i] = GID{Port: int(entry.port_num), Index: int(entry.gid_index), RoCEv2: entry.gid_type == C.TV_GID_TYPE_ROCE_V2}
		for j, b := range entry.gid {
			gids[i].Address[j] = byte(b)
		}
	}
	return gids, nil
}

func (d *device) PartitionKeys(port int) ([]uint16, error) {
	attr, err := d.queryPort(port)
	if err != nil {
		return nil, err
	}
	keys := make([]uint16, attr.pkey_tbl_len)
	for i := range keys {
		var key C.uint16_t
		if result, err := C.tv_query_pkey(d.context, C.uint8_t(port), C.int(i), &key); result != 0 {
			return nil, failed("ibv_query_pkey", err)
		}
		keys[i] = bits.ReverseBytes16(uint16(key)) // it is big-endian
	}
	return keys, nil
}

func (d *device) Register(m *Memory, buf []byte, access Access) error {
	m.pinner.Pin(&buf[0])
	addr := uintptr(unsafe.Pointer(&buf[0]))
	// Only this form of the verb drops the optional rights that the kernel does not know.
	region, err := C.tv_reg_mr_iova2(d.domain, C.uintptr_t(addr), C.size_t(len(buf)), C.uint64_t(addr), C.uint(access))
	if region == nil {
		m.pinner.Unpin()
		return failed("ibv_reg_mr", err)
	}
	m.region = unsafe.Pointer(region)
	m.Addr, m.LocalKey, m.RemoteKey = uint64(addr), uint32(region.lkey), uint32(region.rkey)
	return nil
}

func (d *device) Deregister(m *Memory) error {
	if err := checkFreed("ibv_dereg_mr", C.tv_dereg_mr((*C.struct_tv_mr)(m.region))); err != nil {
		return err
	}
	m.region = nil
	m.pinner.Unpin()
	return nil
}

func (d *device) EventFD() int { return int(d.context.async_fd) }

func (d *device) NextEvent() (Event, bool) {
	var number C.uint32_t
	code := C.tv_next_event(d.context, &number)
	if code < 0 {
		return Event{}, false
	}
	event := Event{Text: C.GoString(C.tv_event_type_str(code))}
	switch code {
	case C.TV_EVENT_QP_FATAL, C.TV_EVENT_QP_REQ_ERR, C.TV_EVENT_QP_ACCESS_ERR:
		event.Kind, event.Pair = PairFailed, uint32(number)
	case C.TV_EVENT_QP_LAST_WQE_REACHED:
		event.Kind, event.Pair = PairQuiet, uint32(number)
	case C.TV_EVENT_PORT_ERR:
		event.Kind, event.Port = PortDown, int(number)
	case C.TV_EVENT_PORT_ACTIVE:
		event.Kind, event.Port = PortUp, int(number)
	case C.TV_EVENT_DEVICE_FATAL, C.TV_EVENT_CQ_ERR, C.TV_EVENT_SRQ_ERR:
		event.Kind = DeviceFailed
	}
	return event, true
}

func (d *device) Close() error {
	var err error
	if d.domain != nil {
		err = checkFreed("ibv_dealloc_pd", C.tv_dealloc_pd(d.domain))
	}
	err = errors.Join(err, check("ibv_close_device", C.tv_close_device(d.context)))
	d.context, d.domain = nil, nil
	return err
}

// failed describes a verb that returned NULL. Not every provider sets errno.
func failed(verb string, errno error) error {
	return fmt.Errorf("%s: %w", verb, cmp.Or(errno, error(syscall.EINVAL)))
}

// check describes the result of a verb that returns an errno, which some
// providers negate.
func check(verb string, result C.int) error {
	if result == 0 {
		return nil
	}
	return failed(verb, syscall.Errno(max(result, -result)))
}

// checkFreed is check for verbs that destroy. They give EIO once the device has
// been removed, and then the kernel has destroyed the object already.
func checkFreed(verb string, result C.int) error {
	if syscall.Errno(result) == syscall.EIO {
		return nil
	}
	return check(verb, result)
}
