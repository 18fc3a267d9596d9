package launch

import (
	"errors"
	"io"
	"os"
	"syscall"
)

// forwardInput sends standard input to rank 0's host. An empty piece ends it.
func forwardInput(l *link, complain func(text string)) {
	defer os.Stdin.Close()
	buf := make([]byte, 32<<10)
	for {
		n, err := patientFile{os.Stdin}.Read(buf)
		// nohup leaves an input that is not open for reading, which stands for an empty one.
		if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, syscall.EBADF) {
			complain("rank 0's input ends early: " + err.Error())
		}
		if !l.write(piece{Stream: standardInput, Text: buf[:n]}) || n == 0 {
			return
		}
	}
}

// receiveInput returns the other end of forwardInput, for rank 0.
func receiveInput(l *link) (*os.File, error) {
	theirs, ours, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	go l.relay(standardInput, func(p piece) bool {
		if len(p.Text) == 0 {
			return ours.Close() == nil
		}
		_, err := ours.Write(p.Text)
		return err == nil
	})
	return theirs, nil
}
