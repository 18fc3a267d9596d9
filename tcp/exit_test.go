package tcp

import (
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/internal/transport/transporttest"
)

// The records are more packets than a new connection may have unacknowledged.
func TestAWriteDoesNotResetAPeerThatHasEndedWithRecordsInItsKernel(t *testing.T) {
	c := transporttest.NewCluster(t, func(host transport.Host) (transport.Transport, error) { return Open(host, time.Minute), nil })
	sender, receiver := c.Pair()
	question := transporttest.Records(0, 1, 8)
	for i, end := range []*transporttest.End{sender, receiver, sender, receiver} { // A conversation makes the kernel delay its ACKs.
		end.Sending(question)()
		other := []*transporttest.End{receiver, sender}[i%2]
		c.Expect(other, question)
		other.Records = nil
	}
	records := transporttest.Records(1, 40, 8)
	for i := range records {
		sender.Sending(records[i : i+1])()
		time.Sleep(2 * burstGap)
	}
	if err := unix.Shutdown(sender.Link.(*link).socket, unix.SHUT_RDWR); err != nil { // To the kernel, that is like an exit.
		t.Fatal(err)
	}
	time.Sleep(2 * longSilence)
	receiver.Sending(question)()
	c.Expect(receiver, records)
}
