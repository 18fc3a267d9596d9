package trace

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
)

const (
	// Version is that of the files' format.
	Version = 1
	// FilePrefix comes before the rank's number in the name of its file.
	FilePrefix = "rank-"
	// FileSuffix comes after it.
	FileSuffix = ".json"
)

// A File is one JSON object.
type File struct {
	Version int
	Trace   *Rank
}

// Write puts r in dir. A reader finds either the old file or the new.
func Write(dir string, r *Rank) error {
	return WriteJSON(filepath.Join(dir, fmt.Sprint(FilePrefix, r.Rank, FileSuffix)), File{Version, r})
}

// WriteJSON replaces the file at path atomically.
func WriteJSON(path string, value any) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	if err := os.WriteFile(path+".new", text, 0o666); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}
