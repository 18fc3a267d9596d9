package compat

import (
	"cmp"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/tryst/tryst/bench/suite"
	"github.com/tryst/tryst/internal/tool/doctor"
	"github.com/tryst/tryst/internal/tool/look"
	"github.com/tryst/tryst/internal/tool/tune/calibrate"
	"github.com/tryst/tryst/internal/tool/tune/files"
	"github.com/tryst/tryst/internal/trace"
	"github.com/tryst/tryst/rendezvous"
)

// TestKeys covers the keys that no sample has, such as those that need RDMA hardware.
func TestKeys(t *testing.T) {
	var lines []string
	for path, format := range map[string]reflect.Type{
		"bench ":          reflect.TypeFor[suite.Report](),
		"calibrate ":      reflect.TypeFor[calibrate.Report](),
		"doctor ":         reflect.TypeFor[doctor.Report](),
		"inspect ":        reflect.TypeFor[look.Report](),
		"kernel .Ranks[]": reflect.TypeFor[files.Kernel](),
		"trace .Trace":    reflect.TypeFor[trace.Rank](),
	} {
		lines = append(lines, keys(path, format)...)
	}
	for p := range rendezvous.NumProtocols {
		lines = append(lines, fmt.Sprintf("trace protocol %d is %v", p, p))
	}
	checkListing(t, "keys.txt", lines)
}

// keys lists the values in t's JSON, by their paths. A key that may be left out ends in "?".
func keys(path string, t reflect.Type) (lines []string) {
	switch zero := reflect.Zero(t); {
	case t == reflect.TypeFor[time.Duration]():
		return []string{path + " nanoseconds"}
	case zero.CanInt() || zero.CanUint():
		return []string{path + " integer"}
	case zero.CanFloat():
		return []string{path + " number"}
	}
	switch t.Kind() {
	case reflect.Pointer:
		return keys(path, t.Elem())
	case reflect.Slice, reflect.Array:
		return keys(path+"[]", t.Elem())
	case reflect.Map:
		return keys(path+"[NAME]", t.Elem())
	case reflect.Struct:
		for field := range t.Fields() {
			name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
			switch {
			case field.Anonymous && name == "":
				lines = append(lines, keys(path, field.Type)...)
			case field.IsExported() && name != "-":
				if name = cmp.Or(name, field.Name); strings.Contains(options, "omit") {
					name += "?"
				}
				lines = append(lines, keys(path+"."+name, field.Type)...)
			}
		}
		return lines
	}
	return []string{path + " " + t.Kind().String()}
}
