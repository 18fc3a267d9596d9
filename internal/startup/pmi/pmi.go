// Package pmi is the line format of PMI-1, the protocol between a launcher and
// its ranks: fields of the form key=value, separated by spaces.
//
// It is a part of the engine; programs import package engine instead.
package pmi

import "strings"

// The variables that a launcher gives each rank.
const (
	FD   = "PMI_FD"
	Rank = "PMI_RANK"
	Size = "PMI_SIZE"
	// JobID comes from Slurm, and never from tryst run.
	JobID = "PMI_JOBID"
)

const (
	// MaxLine bounds a command or a reply.
	MaxLine = 4096
	// MappingKey is where the launcher says which ranks share a host.
	MappingKey = "PMI_process_mapping"
)

// Parse returns the fields of a line.
func Parse(line string) map[string]string {
	fields := map[string]string{}
	for _, field := range strings.Fields(line) {
		key, value, _ := strings.Cut(field, "=")
		fields[key] = value
	}
	return fields
}
