//go:build cgo

package cgo

import (
	"strings"
	"testing"
)

func TestMissingLibraryNamesTheRemedy(t *testing.T) {
	// The C library stands for a libibverbs that lacks a symbol.
	for library, cause := range map[string]string{"libtryst-absent.so": "libtryst-absent.so", "libc.so.6": "ibv_get_device_list"} {
		err := load(library)
		if err == nil || !strings.Contains(err.Error(), cause) || !strings.Contains(err.Error(), "install rdma-core") {
			t.Errorf("loading %s gave %v", library, err)
		}
	}
}
