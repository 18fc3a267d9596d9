//go:build !cgo

package cgo

import "errors"

// Open fails, since libibverbs cannot be loaded without cgo.
func Open(string) (Device, error) {
	return nil, errors.New("this program was built without cgo, which verbs need: rebuild it with CGO_ENABLED=1 and a C compiler")
}
