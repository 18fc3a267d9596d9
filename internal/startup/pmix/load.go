package pmix

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
)

const soname = "libpmix.so.2"

var errNoCgo = errors.New("this program was built without cgo, which PMIx needs: rebuild it with CGO_ENABLED=1 and a C compiler")

// loaded is the process's one libpmix.
var loaded struct {
	sync.Mutex
	library library
	path    string
}

// Load loads the site's libpmix, and returns the path or name that it has. The launcher is
// the process that started this rank, or 0.
func Load(launcher int) (path string, err error) {
	loaded.Lock()
	defer loaded.Unlock()
	if loaded.library != nil {
		return loaded.path, nil
	}
	maps, _ := os.ReadFile(fmt.Sprintf("/proc/%d/maps", launcher)) // Another user's process keeps them to itself.
	var reasons []string
	for _, path := range candidates(string(maps), os.Getenv("OMPI_LIBDIR_LOC")) {
		loaded.library, err = openLibrary(path)
		switch {
		case err == nil:
			loaded.path = path
			return path, nil
		case errors.Is(err, errNoCgo):
			return "", err
		}
		reasons = append(reasons, err.Error())
	}
	return "", fmt.Errorf("cannot load libpmix (%s): install it, or add its folder to LD_LIBRARY_PATH", strings.Join(reasons, "; "))
}

// candidates lists where libpmix may be, best first. The copy in the launcher's memory map
// is sure to speak the launcher's version, and is often on no path that the loader searches.
func candidates(launcherMaps, openMPIFolder string) (paths []string) {
	for line := range strings.Lines(launcherMaps) {
		_, path, _ := strings.Cut(strings.TrimSpace(line), "/")
		if strings.HasPrefix(filepath.Base(path), "libpmix.so") {
			paths = append(paths, "/"+path)
			break
		}
	}
	if filepath.IsAbs(openMPIFolder) {
		paths = append(paths, filepath.Join(openMPIFolder, soname))
	}
	return append(paths, soname)
}
