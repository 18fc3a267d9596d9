package rdma

import (
	"math/bits"
	"slices"
	"sync"
	"syscall"
	"testing"

	"github.com/tryst/tryst/cgo"
	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/internal/transport/transporttest"
)

// strictDevice passes everything to another device, and checks rules that
// hardware enforces and Soft-RoCE may forgive. It can also impose limits.
type strictDevice struct {
	cgo.Device
	t                 *testing.T
	regions           map[uint32]strictRegion // by local key
	registered, limit int                     // bytes; a limit of 0 is none
	maxMessage        int
	events            []cgo.Event // to report before the device's own
	queues            int

	// onRegister and onPost, if set, see each registration and each posted request.
	onRegister func()
	onPost     func(cgo.Work)
}

type strictRegion struct {
	addr   uint64
	length int
	access cgo.Access
}

func newStrictDevice(t *testing.T, device cgo.Device) *strictDevice {
	return &strictDevice{Device: device, t: t, regions: map[uint32]strictRegion{}, maxMessage: 1 << 30}
}

// strictOpener is Open, on strict devices.
func strictOpener(t *testing.T, config Config) transporttest.Opener {
	needDevice(t)
	return func(host transport.Host) (transport.Transport, error) {
		defer func() { openDevice = cgo.Open }()
		openDevice = func(name string) (cgo.Device, error) {
			device, err := cgo.Open(name)
			if err != nil {
				return nil, err
			}
			return newStrictDevice(t, device), nil
		}
		return Open(host, config)
	}
}

func (d *strictDevice) Register(m *cgo.Memory, buf []byte, access cgo.Access) error {
	if access&cgo.RemoteWrite != 0 && access&cgo.LocalWrite == 0 {
		d.t.Errorf("access %d has remote write without local write", access)
	}
	if d.limit > 0 && d.registered+len(buf) > d.limit {
		return syscall.ENOMEM
	}
	if d.onRegister != nil {
		d.onRegister()
	}
	err := d.Device.Register(m, buf, access)
	if err == nil {
		d.regions[m.LocalKey] = strictRegion{m.Addr, len(buf), access}
		d.registered += len(buf)
	}
	return err
}

func (d *strictDevice) Deregister(m *cgo.Memory) error {
	d.registered -= d.regions[m.LocalKey].length
	delete(d.regions, m.LocalKey)
	return d.Device.Deregister(m)
}

// remoteBytes adds up what all valid remote keys cover.
func (d *strictDevice) remoteBytes() (sum int) {
	for _, r := range d.regions {
		if r.access&(cgo.RemoteRead|cgo.RemoteWrite) != 0 {
			sum += r.length
		}
	}
	return sum
}

func (d *strictDevice) checkBuffer(b cgo.Buffer, needs cgo.Access) {
	r, ok := d.regions[b.Key]
	if b.Length > 0 && (!ok || b.Addr < r.addr || b.Addr+uint64(b.Length) > r.addr+uint64(r.length) || r.access&needs != needs) {
		d.t.Errorf("buffer %+v needs access %d, and its region is %+v", b, needs, r)
	}
}

func (d *strictDevice) NextEvent() (cgo.Event, bool) {
	if len(d.events) == 0 {
		return d.Device.NextEvent()
	}
	event := d.events[0]
	d.events = d.events[1:]
	return event, true
}

func (d *strictDevice) Close() error {
	if len(d.regions)+d.queues > 0 {
		d.t.Errorf("%d registrations and %d queues were never released", len(d.regions), d.queues)
	}
	return d.Device.Close()
}

type strictQueues struct {
	cgo.Queues
	device             *strictDevice
	completions, depth int
	receives           map[uint64]bool
	pairs              map[uint32]*strictPair
}

func (d *strictDevice) NewQueues(completions, receives int) (cgo.Queues, error) {
	queues, err := d.Device.NewQueues(completions, receives)
	if err != nil {
		return nil, err
	}
	d.queues++
	return &strictQueues{queues, d, completions, receives, map[uint64]bool{}, map[uint32]*strictPair{}}, nil
}

func (q *strictQueues) Receive(buffers []cgo.Buffer) error {
	for _, b := range buffers {
		q.device.checkBuffer(b, cgo.LocalWrite)
		if q.receives[b.ID] || len(q.receives) == q.depth {
			q.device.t.Errorf("receive %#x is posted twice, or overflows the queue", b.ID)
		}
		q.receives[b.ID] = true
	}
	return q.Queues.Receive(buffers)
}

func (q *strictQueues) Poll(into []cgo.Completion) (int, error) {
	n, err := q.Queues.Poll(into)
	for i := range into[:n] {
		c := &into[i]
		if c.Err != nil {
			c.Length = 1 << 30 // only the ID and the pair of a failed completion are defined
		}
		p := q.pairs[c.Pair]
		if p == nil {
			q.device.t.Errorf("completion %+v outlived its queue pair, so hardware may have discarded it", *c)
			continue
		}
		if c.ID&receiveFlag != 0 {
			delete(q.receives, c.ID)
			continue
		}
		p.alone = 0
		done := 1 + slices.IndexFunc(p.posted, func(w cgo.Work) bool { return w.ID == c.ID })
		for _, w := range p.posted[:done] {
			if !w.Inline {
				q.device.checkBuffer(w.Buffer, 0) // still registered
			}
		}
		p.posted = p.posted[done:]
	}
	return n, err
}

func (q *strictQueues) Close() error {
	if len(q.pairs) > 0 {
		q.device.t.Errorf("queues are destroyed while %d pairs use them", len(q.pairs))
	}
	q.device.queues--
	return q.Queues.Close()
}

type strictPair struct {
	cgo.Pair
	queues      *strictQueues
	port, depth int
	path        cgo.Path
	// Hardware frees a request only when its completion, or a later one, is polled.
	posted []cgo.Work
	alone  int // the trial
}

func (q *strictQueues) NewPair(port, depth int, remote cgo.Access) (cgo.Pair, error) {
	pair, err := q.Queues.NewPair(port, depth, remote)
	if err != nil {
		return nil, err
	}
	p := &strictPair{Pair: pair, queues: q, port: port, depth: depth}
	q.pairs[pair.Number()] = p
	return p, nil
}

// connected has the path of each pair, by its number and its first sequence number.
var connected = struct {
	sync.Mutex
	paths map[[2]uint32]cgo.Path
}{paths: map[[2]uint32]cgo.Path{}}

func (p *strictPair) Connect(path cgo.Path) error {
	d := p.queues.device
	port, err := d.Port(p.port)
	if err != nil {
		return err
	}
	limits := d.Limits()
	if path.MTU < 256 || path.MTU > port.MTU || bits.OnesCount(uint(path.MTU)) != 1 || port.NeedsGID && !path.Global ||
		path.ReadsOut > limits.ReadsOut || path.ReadsIn > limits.ReadsIn || max(path.Pair, path.SendPSN, path.RecvPSN) >= 1<<24 ||
		path.ServiceLevel > 15 || path.Retries > 7 {
		d.t.Errorf("path %+v does not suit port %+v with limits %+v", path, port, limits)
	}
	connected.Lock()
	defer connected.Unlock()
	connected.paths[[2]uint32{p.Number(), path.SendPSN}] = path
	// A responder drops the connection if it gets more reads than it has room for.
	if back, ok := connected.paths[[2]uint32{path.Pair, path.RecvPSN}]; ok &&
		(back.MTU != path.MTU || back.ReadsOut > path.ReadsIn || path.ReadsOut > back.ReadsIn || back.RecvPSN != path.SendPSN) {
		d.t.Errorf("the ends of a connection disagree: %+v and %+v", path, back)
	}
	p.path = path
	return p.Pair.Connect(path)
}

func (p *strictPair) checkWork(w cgo.Work) {
	d := p.queues.device
	if w.Op == cgo.Read {
		d.checkBuffer(w.Buffer, cgo.LocalWrite)
	} else if !w.Inline {
		d.checkBuffer(w.Buffer, 0)
	}
	if int(w.Length) > d.maxMessage || w.Inline && (w.Op == cgo.Read || int(w.Length) > p.MaxInline()) {
		d.t.Errorf("%+v is too long", w)
	}
	if p.path.MTU == 0 || w.Op == cgo.Read && p.path.ReadsOut == 0 {
		d.t.Errorf("%+v is posted to a pair whose path is %+v", w, p.path)
	}
	if d.onPost != nil {
		d.onPost(w)
	}
}

func (p *strictPair) checkDepths() {
	owed := len(p.queues.receives)
	for _, pair := range p.queues.pairs {
		owed += len(pair.posted)
	}
	if held := len(p.posted) + p.alone; held > p.depth || owed > p.queues.completions {
		p.queues.device.t.Errorf("%d requests on a queue of %d, or %d completions owed to one of %d", held, p.depth, owed, p.queues.completions)
	}
}

func (p *strictPair) Post(work []cgo.Work) error {
	for _, w := range work {
		p.checkWork(w)
	}
	p.posted = append(p.posted, work...)
	p.checkDepths()
	return p.Pair.Post(work)
}

func (p *strictPair) PostAlone(work cgo.Work) error {
	if p.checkWork(work); work.Signaled {
		p.posted = append(p.posted, work)
	} else {
		p.alone++
	}
	p.checkDepths()
	return p.Pair.PostAlone(work)
}

func (p *strictPair) Close() error {
	connected.Lock()
	defer connected.Unlock()
	delete(connected.paths, [2]uint32{p.Number(), p.path.SendPSN})
	delete(p.queues.pairs, p.Number())
	return p.Pair.Close()
}
