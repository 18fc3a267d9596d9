//go:build cgo

package pmix

// #cgo LDFLAGS: -ldl
// #include "bridge.h"
import "C"

import (
	"errors"
	"fmt"
)

// openLibrary loads a libpmix for good. Its calls block, and are goroutine-safe.
func openLibrary(path string) (library, error) {
	name := C.CString(path)
	defer C.tp_free(name)
	if reason := C.tp_load(name); reason != nil {
		defer C.tp_free(reason)
		return nil, errors.New(C.GoString(reason))
	}
	return bridge{}, nil
}

type bridge struct{}

func check(call string, status C.int) error {
	if status == C.TP_SUCCESS {
		return nil
	}
	return fmt.Errorf("%s: %s", call, C.GoString(C.tp_error(status)))
}

func (bridge) connect() (Identity, error) {
	if err := check("PMIx_Init", C.tp_init()); err != nil {
		return Identity{}, err
	}
	var size, localSize C.uint32_t
	err := check("asking PMIx for the job's size", C.tp_sizes(&size, &localSize))
	return Identity{Namespace: C.GoString(C.tp_namespace()), Rank: int(C.tp_rank()), Size: int(size), LocalSize: int(localSize)}, err
}

func (bridge) publish(key, value string) error {
	cKey, cValue := C.CString(key), C.CString(value)
	defer C.tp_free(cKey)
	defer C.tp_free(cValue)
	return check("PMIx_Put", C.tp_publish(cKey, cValue))
}

func (bridge) fence() error { return check("PMIx_Fence", C.tp_fence()) }

func (bridge) get(rank int, key string) (string, error) {
	cKey := C.CString(key)
	defer C.tp_free(cKey)
	var status C.int
	text := C.tp_get(C.uint32_t(rank), cKey, &status)
	defer C.tp_free(text)
	return C.GoString(text), check("PMIx_Get", status)
}

func (bridge) finalize() error { return check("PMIx_Finalize", C.tp_finalize()) }
