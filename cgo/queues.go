package cgo

/*
#include <stdlib.h>
#include "bridge.h"
*/
import "C"

import (
	"cmp"
	"errors"
	"math/bits"
	"syscall"
	"time"
	"unsafe"
)

// How a pair retries, in the encodings of ibv_modify_qp.
const (
	maxRetries      = 7
	notReadyDelay   = 12 // 0.64 ms
	notReadyRetries = 7  // for ever: a stopped peer posts no buffers, but is alive
	hopLimit        = 64
)

// On RoCE the kernel gives ARP a second to find the other end, which a busy network may overrun.
const (
	routeTries = 5
	routePause = 50 * time.Millisecond
)

type queues struct {
	device      *device
	channel     *C.struct_tv_comp_channel
	completions *C.struct_tv_cq
	receives    *C.struct_tv_srq
	batch       *C.struct_tv_batch
}

func (d *device) NewQueues(completions, receives int) (Queues, error) {
	q := &queues{device: d, batch: (*C.struct_tv_batch)(C.malloc(C.sizeof_struct_tv_batch))}
	clear(unsafe.Slice((*byte)(unsafe.Pointer(q.batch)), C.sizeof_struct_tv_batch))
	if err := q.create(completions, receives); err != nil {
		return nil, errors.Join(err, q.Close())
	}
	return q, nil
}

func (q *queues) create(completions, receives int) (err error) {
	if q.channel, err = C.tv_create_comp_channel(q.device.context); q.channel == nil {
		return failed("ibv_create_comp_channel", err)
	}
	if q.completions, err = C.tv_create_cq(q.device.context, C.int(completions), nil, q.channel, 0); q.completions == nil {
		return failed("ibv_create_cq", err)
	}
	attr := C.struct_tv_srq_init_attr{max_wr: C.uint32_t(receives), max_sge: 1}
	if q.receives, err = C.tv_create_srq(q.device.domain, &attr); q.receives == nil { //nolint:gocritic // it reads cgo's expansion
		return failed("ibv_create_srq", err)
	}
	return syscall.SetNonblock(q.CQEventFD(), true)
}

func address[T any](p *T) C.uintptr_t { return C.uintptr_t(uintptr(unsafe.Pointer(p))) }

func (b Buffer) entry() C.struct_tv_sge {
	return C.struct_tv_sge{addr: C.uint64_t(b.Addr), length: C.uint32_t(b.Length), lkey: C.uint32_t(b.Key)}
}

func (q *queues) Receive(buffers []Buffer) error {
	for len(buffers) > 0 {
		n := min(len(buffers), Batch)
		for i, b := range buffers[:n] {
			q.batch.receives[i].wr_id = C.uint64_t(b.ID)
			q.batch.buffers[i] = b.entry()
		}
		if err := check("ibv_post_srq_recv", C.tv_post_receives(q.receives, q.batch, C.int(n))); err != nil {
			return err
		}
		buffers = buffers[n:]
	}
	return nil
}

func (q *queues) Poll(into []Completion) (int, error) {
	n := int(C.tv_poll(address(q.completions), address(q.batch), C.int(min(len(into), Batch))))
	if n < 0 {
		return 0, errors.New("ibv_poll_cq failed")
	}
	for i := range n {
		wc := &q.batch.completions[i]
		into[i] = Completion{ID: uint64(wc.wr_id), Pair: uint32(wc.qp_num), Length: int(wc.byte_len)}
		if wc.status != 0 {
			into[i].Err = errors.New(C.GoString(C.tv_wc_status_str(wc.status)))
		}
	}
	return n, nil
}

func (q *queues) Notify() error  { return check("ibv_req_notify_cq", C.tv_notify(q.completions)) }
func (q *queues) CQEventFD() int { return int(q.channel.fd) }
func (q *queues) ClearCQEvents() { C.tv_clear_cq_events(q.channel) }

func (q *queues) Close() error {
	var errs []error
	if q.receives != nil {
		errs = append(errs, checkFreed("ibv_destroy_srq", C.tv_destroy_srq(q.receives)))
	}
	if q.completions != nil {
		errs = append(errs, checkFreed("ibv_destroy_cq", C.tv_destroy_cq(q.completions)))
	}
	if q.channel != nil {
		errs = append(errs, check("ibv_destroy_comp_channel", C.tv_destroy_comp_channel(q.channel)))
	}
	batch := q.batch
	*q = queues{}
	C.free(unsafe.Pointer(batch))
	return errors.Join(errs...)
}

type pair struct {
	queues    *queues
	qp        *C.struct_tv_qp
	number    uint32
	port      C.uint8_t
	maxInline int
}

func (q *queues) NewPair(port, depth int, remote Access) (Pair, error) {
	p := &pair{queues: q, port: C.uint8_t(port)}
	if err := p.create(depth); err != nil {
		return nil, err
	}
	err := p.modify(C.TV_QP_PKEY_INDEX|C.TV_QP_PORT|C.TV_QP_ACCESS_FLAGS, C.struct_tv_qp_attr{
		qp_state:        C.TV_QPS_INIT,
		port_num:        p.port,
		qp_access_flags: C.uint(remote),
	})
	if err != nil {
		return nil, errors.Join(err, p.Close())
	}
	return p, nil
}

func (p *pair) create(depth int) (err error) {
	// No verb tells how much a device can inline, but asking for more fails.
	for _, inline := range []C.uint32_t{220, 64, 0} {
		attr := C.struct_tv_qp_init_attr{
			send_cq: p.queues.completions, recv_cq: p.queues.completions, srq: p.queues.receives,
			max_send_wr: C.uint32_t(depth), max_send_sge: 1, max_inline_data: inline,
			qp_type: C.TV_QPT_RC,
		}
		if p.qp, err = C.tv_create_qp(p.queues.device.domain, &attr); p.qp != nil { //nolint:gocritic // it reads cgo's expansion
			p.number, p.maxInline = uint32(p.qp.qp_num), int(attr.max_inline_data)
			return nil
		}
	}
	return failed("ibv_create_qp", err)
}

func (p *pair) modify(mask C.int, attr C.struct_tv_qp_attr) error {
	return check("ibv_modify_qp", C.tv_modify_qp(p.qp, &attr, C.TV_QP_STATE|mask))
}

func (p *pair) Number() uint32 { return p.number }
func (p *pair) MaxInline() int { return p.maxInline }

func (p *pair) Connect(path Path) error {
	route := C.struct_tv_ah_attr{dlid: C.uint16_t(path.LID), sl: C.uint8_t(path.ServiceLevel), port_num: p.port}
	if path.Global {
		route.is_global, route.sgid_index, route.hop_limit = 1, C.uint8_t(path.SourceGID), hopLimit
		route.traffic_class = C.uint8_t(path.TrafficClass)
		for i, b := range path.GID {
			route.dgid[i] = C.uint8_t(b)
		}
	}
	const toReceive = C.TV_QP_AV | C.TV_QP_PATH_MTU | C.TV_QP_DEST_QPN | C.TV_QP_RQ_PSN | C.TV_QP_MAX_DEST_RD_ATOMIC | C.TV_QP_MIN_RNR_TIMER
	receiving := C.struct_tv_qp_attr{
		qp_state:           C.TV_QPS_RTR,
		ah_attr:            route,
		pkey_index:         C.uint16_t(path.PartitionIndex),
		path_mtu:           C.int(bits.Len(uint(path.MTU / 256))),
		dest_qp_num:        C.uint32_t(path.Pair),
		rq_psn:             C.uint32_t(path.RecvPSN),
		max_dest_rd_atomic: C.uint8_t(path.ReadsIn),
		min_rnr_timer:      notReadyDelay,
	}
	err := p.modify(toReceive|C.TV_QP_PKEY_INDEX, receiving)
	for try := 1; try < routeTries && errors.Is(err, syscall.ETIMEDOUT); try++ {
		time.Sleep(routePause)
		err = p.modify(toReceive|C.TV_QP_PKEY_INDEX, receiving)
	}
	if err != nil {
		return err
	}
	const toSend = C.TV_QP_SQ_PSN | C.TV_QP_MAX_QP_RD_ATOMIC | C.TV_QP_TIMEOUT | C.TV_QP_RETRY_CNT | C.TV_QP_RNR_RETRY
	return p.modify(toSend, C.struct_tv_qp_attr{
		qp_state:      C.TV_QPS_RTS,
		sq_psn:        C.uint32_t(path.SendPSN),
		max_rd_atomic: C.uint8_t(path.ReadsOut),
		timeout:       encodeTimeout(cmp.Or(path.AckTimeout, time.Second)),
		retry_cnt:     C.uint8_t(min(cmp.Or(path.Retries, maxRetries), maxRetries)),
		rnr_retry:     notReadyRetries,
	})
}

// encodeTimeout gives the least n for which 4.096 µs × 2ⁿ covers d. It is never 0,
// which would mean for ever.
func encodeTimeout(d time.Duration) C.uint8_t {
	const unit = 4096 * time.Nanosecond
	return C.uint8_t(min(max(bits.Len64(uint64((d-1)/unit)), 1), 31))
}

func (w *Work) describe(wr *C.struct_tv_send_wr) {
	wr.wr_id, wr.opcode, wr.send_flags = C.uint64_t(w.ID), C.int(w.Op), 0
	wr.remote_addr, wr.rkey = C.uint64_t(w.RemoteAddr), C.uint32_t(w.RemoteKey)
	if w.Signaled {
		wr.send_flags |= C.TV_SEND_SIGNALED
	}
	if w.Inline {
		wr.send_flags |= C.TV_SEND_INLINE
	}
}

func (p *pair) Post(work []Work) error {
	q := p.queues
	for len(work) > 0 {
		n := min(len(work), Batch)
		for i := range n {
			q.batch.buffers[i] = work[i].entry()
			work[i].describe(&q.batch.sends[i])
		}
		if err := check("ibv_post_send", C.tv_post_sends(address(p.qp), address(q.batch), C.int(n))); err != nil {
			return err
		}
		work = work[n:]
	}
	return nil
}

func (p *pair) PostAlone(work Work) error {
	var wr C.struct_tv_send_wr
	work.describe(&wr)
	return check("ibv_post_send", C.tv_post_alone(p.qp, wr, work.entry()))
}

func (p *pair) Break() error { return p.modify(0, C.struct_tv_qp_attr{qp_state: C.TV_QPS_ERR}) }

func (p *pair) Close() error {
	if err := checkFreed("ibv_destroy_qp", C.tv_destroy_qp(p.qp)); err != nil {
		return err
	}
	p.qp = nil
	return nil
}
