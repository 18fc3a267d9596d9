package wire

import "strconv"

// A Protocol is a way of getting a message's bytes to its receiver.
type Protocol uint8

// Auto is no protocol, but the setting that leaves the choice to the selector.
const (
	Auto Protocol = iota
	Eager
	SenderGet
	SenderPut
	ReceiverPut
	Hybrid
	Cooperative
	NumProtocols
)

var protocolNames = [NumProtocols]string{
	"auto", "eager", "sender-get", "sender-put", "receiver-put", "hybrid", "cooperative",
}

// String returns the name that settings and statistics use.
func (p Protocol) String() string {
	if p >= NumProtocols {
		return "protocol " + strconv.Itoa(int(p))
	}
	return protocolNames[p]
}

// Forceable lists the values of the protocol setting.
func Forceable() []Protocol {
	return []Protocol{Auto, SenderGet, SenderPut, ReceiverPut, Hybrid, Cooperative}
}
