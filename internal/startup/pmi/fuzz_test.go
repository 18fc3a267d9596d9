package pmi

import (
	"maps"
	"strings"
	"testing"
	"unicode"
)

func FuzzParse(f *testing.F) {
	f.Add("cmd=put kvsname=a key=b value=c=d\n")
	f.Add(" = ==\t\x00 rc rc=1\xff")
	f.Fuzz(func(t *testing.T, line string) {
		fields, again := Parse(line), ""
		for key, value := range fields {
			// A value goes into later lines, where a space would begin another field.
			if strings.ContainsFunc(key+"="+value, unicode.IsSpace) {
				t.Errorf("the field %q is %q", key, value)
			}
			again += key + "=" + value + " "
		}
		if got := Parse(again); !maps.Equal(got, fields) {
			t.Errorf("%q came back as %q", fields, got)
		}
	})
}
