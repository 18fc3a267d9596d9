package rdma

import (
	"errors"

	"github.com/tryst/tryst/internal/transport"
)

// Open returns the transport on the fastest usable port. It costs one failed
// system call on a host with no RDMA device.
func Open(host transport.Host, config Config) (transport.Transport, error) {
	if len(config.Ports) > 0 {
		return openPort(host, config.Ports[0].String(), config)
	}
	return openPort(host, "", config)
}

// OpenPort is Open restricted to "DEVICE[:PORT[:GID-INDEX]]", unless that is empty.
func OpenPort(host transport.Host, choice string) (transport.Transport, error) {
	return openPort(host, choice, Config{})
}

func openPort(host transport.Host, choice string, config Config) (transport.Transport, error) {
	device, port, err := findPort(choice)
	if err != nil {
		return nil, err
	}
	a := newAdapter(host, device, port, config)
	// Jobs on one host never join, so the queues can wait. But under a low limit
	// only trying tells whether this process is exempt from it.
	if lockedLimit() < lockedNeed {
		if err := a.prepare(); err != nil {
			return nil, errors.Join(err, a.Close())
		}
	}
	return a, nil
}
