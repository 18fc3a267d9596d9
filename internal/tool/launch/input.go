package launch

import "os"

// forwardInput sends standard input to rank 0's host. An empty piece ends it.
func forwardInput(l *link) {
	defer os.Stdin.Close()
	buf := make([]byte, 32<<10)
	for {
		n, _ := os.Stdin.Read(buf)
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
