package handshake

import (
	"encoding/binary"
	"io"
	"math"
)

// AppendText appends text and its length to b, cutting it off at 65,535 bytes.
func AppendText(b []byte, text string) []byte {
	text = text[:min(len(text), math.MaxUint16)]
	return append(binary.LittleEndian.AppendUint16(b, uint16(len(text))), text...)
}

// ReadText reads what AppendText wrote.
func ReadText(r io.Reader) (string, error) {
	var length [2]byte
	if _, err := io.ReadFull(r, length[:]); err != nil {
		return "", err
	}
	text := make([]byte, binary.LittleEndian.Uint16(length[:]))
	_, err := io.ReadFull(r, text)
	return string(text), err
}

// AppendInt appends a rank or a size to b.
func AppendInt(b []byte, n int) []byte {
	return binary.LittleEndian.AppendUint32(b, uint32(n))
}

// ReadInt reads what AppendInt wrote. The result is never negative.
func ReadInt(r io.Reader) (int, error) {
	var n [4]byte
	_, err := io.ReadFull(r, n[:])
	return int(binary.LittleEndian.Uint32(n[:])), err
}
