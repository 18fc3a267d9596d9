package main

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/tryst/tryst/internal/tool/doctor"
)

func TestDoctorsStatusFollowsItsChecks(t *testing.T) {
	for _, test := range []struct {
		args, variable, failed string
	}{
		{"--transport tcp", "", ""},
		{"--transport rdma --rdma-devices absent0", "", "devices"},
		{"--transport tcp", "yes", "settings"},
	} {
		t.Setenv("TRYST_TRANSPROT", test.variable)
		var out bytes.Buffer
		root := newRootCommand()
		root.SetArgs(strings.Fields("doctor --json " + test.args))
		root.SetOut(&out)
		err := root.ExecuteContext(t.Context())
		var r doctor.Report
		if err := json.Unmarshal(out.Bytes(), &r); err != nil || r.Format != 1 {
			t.Fatalf("%+v: %v in %s", test, err, &out)
		}
		if failed := append(r.Titles(doctor.Failure), ""); failed[0] != test.failed || (err != nil) != (test.failed != "") || err != nil && exitStatus(err) != 3 {
			t.Errorf("%+v: got %v after %s", test, err, &out)
		}
	}
}
