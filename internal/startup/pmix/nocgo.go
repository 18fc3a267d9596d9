//go:build !cgo

package pmix

func openLibrary(string) (library, error) { return nil, errNoCgo }
