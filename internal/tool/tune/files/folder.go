package files

import (
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/tryst/tryst/internal/sys/arena"
)

// maxFileSize is the length of the longest trace or kernel view.
const maxFileSize = 64 << 20

// listFiles returns the paths of the files in dir whose names match. A job may have any number of
// traces, so only the machine bounds them: reading takes about twice their length in memory.
func listFiles(dir string, matches func(name string) bool) (paths []string, err error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	total := 0
	for _, entry := range entries {
		if !matches(entry.Name()) {
			continue
		}
		path := filepath.Join(dir, entry.Name())
		size, err := fileSize(path)
		if err != nil {
			return nil, err
		}
		paths, total = append(paths, path), total+size
	}
	if limit := arena.MachineMemory() / 2; total > limit {
		return nil, fmt.Errorf("%s: its files have %d MiB, and the limit is %d MiB, half of this machine's memory and swap; "+
			"move those of some ranks elsewhere", dir, total>>20, limit>>20)
	}
	return paths, nil
}

// fileSize refuses what is too long, and what is not a regular file, since opening or reading a FIFO or a device may never end.
func fileSize(path string) (int, error) {
	switch info, err := os.Stat(path); {
	case err != nil:
		return 0, err
	case !info.Mode().IsRegular():
		return 0, fmt.Errorf("%s: it is not a regular file", path)
	case info.Size() > maxFileSize:
		return 0, fmt.Errorf("%s: it has more than %d MiB, which no file of a trace does", path, maxFileSize>>20)
	default:
		return int(info.Size()), nil
	}
}

// readFile returns what decode makes of a file that fileSize accepts.
func readFile[T any](path string, decode func(text []byte) (T, error)) (value T, err error) {
	if _, err := fileSize(path); err != nil {
		return value, err
	}
	f, err := os.Open(path)
	if err != nil {
		return value, err
	}
	defer f.Close()
	// A rank that still runs may have replaced the file meanwhile, so its size is not relied on.
	text, err := io.ReadAll(io.LimitReader(f, maxFileSize))
	if err != nil {
		return value, err
	}
	if value, err = decode(text); err != nil {
		return value, fmt.Errorf("%s: %w", path, err)
	}
	return value, nil
}
