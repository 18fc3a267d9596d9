package settings

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// RDMA holds the settings of the rdma transport.
type RDMA struct {
	Ports                      []PortName
	GID, PartitionKey          int // -1 if unset
	ServiceLevel, TrafficClass int
	StrictOrdering             bool
}

// A PortName names an RDMA device, and one of its ports or, by 0, any.
type PortName struct {
	Device string
	Port   int
}

func (n PortName) String() string {
	if n.Port == 0 {
		return n.Device
	}
	return fmt.Sprintf("%s:%d", n.Device, n.Port)
}

// splitList takes commas and spaces alike as separators.
func splitList(value string) []string { return strings.Fields(strings.ReplaceAll(value, ",", " ")) }

func parseInterfaces(s *Settings, value string) error {
	for _, name := range splitList(value) {
		if _, err := netip.ParsePrefix(name); err != nil && strings.Contains(name, "/") {
			return fmt.Errorf("%q is neither an interface, such as eth0, nor a network, such as 10.1.0.0/16", name)
		}
		s.Interfaces = append(s.Interfaces, name)
	}
	if len(s.Interfaces) == 0 {
		return fmt.Errorf("%q names no interface; list some, such as eth0,10.1.0.0/16", value)
	}
	return nil
}

func parseDevices(s *Settings, value string) error {
	for _, entry := range splitList(value) {
		device, number, hasPort := strings.Cut(entry, ":")
		port, err := parseInt(number, 1, 255)
		if device == "" || hasPort && err != nil {
			return fmt.Errorf("%q is not DEVICE or DEVICE:PORT, such as mlx5_0:1", entry)
		}
		if name := (PortName{device, port}); !slices.Contains(s.RDMA.Ports, name) {
			s.RDMA.Ports = append(s.RDMA.Ports, name)
		}
	}
	if len(s.RDMA.Ports) == 0 {
		return fmt.Errorf("%q names no device; list some, such as mlx5_0:1,mlx5_1:1", value)
	}
	return nil
}

func parseGID(s *Settings, value string) (err error) {
	s.RDMA.GID, err = parseInt(value, 0, 255)
	return err
}

// parsePartitionKey takes the hexadecimal form in which subnet managers show keys.
func parsePartitionKey(s *Settings, value string) error {
	base := 10
	digits, hexadecimal := strings.CutPrefix(strings.ToLower(value), "0x")
	if hexadecimal {
		base = 16
	}
	key, err := strconv.ParseUint(digits, base, 16)
	if err != nil || key&0x7fff == 0 {
		return fmt.Errorf("%q is not a partition key, such as 0x8001; they go from 0x0001 to 0xffff, without 0x8000", value)
	}
	s.RDMA.PartitionKey = int(key)
	return nil
}

func parseServiceLevel(s *Settings, value string) (err error) {
	s.RDMA.ServiceLevel, err = parseInt(value, 0, 15)
	return err
}

func parseTrafficClass(s *Settings, value string) (err error) {
	s.RDMA.TrafficClass, err = parseInt(value, 0, 255)
	return err
}

func parseStrictOrdering(s *Settings, value string) (err error) {
	if s.RDMA.StrictOrdering, err = strconv.ParseBool(value); err != nil {
		return fmt.Errorf("%q is neither 1 nor 0", value)
	}
	return nil
}
