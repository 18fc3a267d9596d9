package rdma

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/Mellanox/rdmamap"

	"github.com/tryst/tryst/cgo"
	"github.com/tryst/tryst/internal/settings"
	"github.com/tryst/tryst/internal/transport"
)

// ErrNoDevice means that the host has no RDMA device and that none was asked for,
// which unlike Open's other errors is nothing to tell the user.
var ErrNoDevice = errors.New("no RDMA device")

// openDevice is cgo.Open, except in tests.
var openDevice = cgo.Open

// Open returns the transport on those ports of config that are usable, or if it names
// none, on the best. It costs one failed system call on a host with no RDMA device.
func Open(host transport.Host, config Config) (transport.Transport, error) {
	wishes, err := config.wishes()
	if err != nil {
		return nil, err
	}
	ports := listPorts()
	if len(ports) == 0 && len(config.Ports) == 0 {
		return nil, noDevice()
	}
	b := new(bundle)
	var problems []error
	for position, wish := range wishes {
		device, port, err := openPort(ports, wish, config)
		if err == nil {
			ports = slices.DeleteFunc(ports, func(l listing) bool { return l == port.listing })
			port.extra = len(b.rails) > 0
			err = b.add(newAdapter(host, device, port, config), position, len(wishes), config.Arena)
		}
		if err != nil {
			problems = append(problems, err)
		}
	}
	if len(b.rails) == 0 {
		return nil, errors.Join(problems...)
	}
	for _, problem := range problems {
		host.Logger().Warn("going on without a port of "+settings.RDMADevices, "reason", problem)
	}
	return b, nil
}

func noDevice() error {
	return fmt.Errorf("%w in %s: load the adapter's driver, or use another transport", ErrNoDevice, rdmamap.RdmaClassDir)
}

// wishes gives a name for each port to open. The zero name allows any.
func (c Config) wishes() ([]PortName, error) {
	switch {
	case len(c.Ports) == 0:
		return []PortName{{}}, nil
	case len(c.Ports) > maxRails:
		return nil, fmt.Errorf("%s names %d ports, and a rank can use %d: give each rank its nearest", settings.RDMADevices, len(c.Ports), maxRails)
	}
	return c.Ports, nil
}

func (l listing) grants(wish PortName) bool {
	return cmp.Or(wish.Device, l.device) == l.device && cmp.Or(wish.Port, l.number) == l.number
}

// openPort opens the first usable one of ports that wish allows, or says what is
// wrong with each.
func openPort(ports []listing, wish PortName, config Config) (cgo.Device, port, error) {
	var others []PortName
	var reasons []string
	for _, l := range ports {
		if !l.grants(wish) {
			others = append(others, l.name())
			continue
		}
		p := port{listing: l}
		device, err := openDevice(p.device)
		if err == nil {
			if err = p.inspect(device, config); err == nil {
				return device, p, nil
			}
			err = errors.Join(err, device.Close())
		}
		reasons = append(reasons, fmt.Sprintf("%s: %v", l.name(), err))
	}
	if len(ports) == 0 {
		return nil, port{}, fmt.Errorf("%s names %q, and this host has no RDMA port to spare", settings.RDMADevices, wish)
	}
	if len(reasons) == 0 {
		return nil, port{}, fmt.Errorf("%s names %q, and the ports left to choose from are %v", settings.RDMADevices, wish, others)
	}
	return nil, port{}, errors.New(strings.Join(reasons, "; "))
}
