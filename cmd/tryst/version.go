package main

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"

	"github.com/spf13/cobra"

	"github.com/tryst/tryst/internal/wire"
)

// addVersion gives root the command version and the flag --version, which print the same.
func addVersion(root *cobra.Command) {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		info = new(debug.BuildInfo)
	}
	root.Version = describeBuild(info)
	root.SetVersionTemplate("{{.Version}}")
	root.Flags().Bool("version", false, "print the version") // or cobra would take -v too
	root.AddCommand(&cobra.Command{
		Use:   "version",
		Short: "Print the version, and how this command was built",
		Long: `Print the version, and how this command was built. Ranks can join one job only if
their wire versions are the same. RDMA support needs a build with cgo; tryst doctor
says whether this host can use it.`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprint(cmd.OutOrStdout(), root.Version)
			return err
		},
	})
}

func describeBuild(info *debug.BuildInfo) string {
	version, rdma := info.Main.Version, "not built in (no cgo)"
	if version == "" {
		version = "(devel)"
	}
	if slices.Contains(info.Settings, debug.BuildSetting{Key: "CGO_ENABLED", Value: "1"}) {
		rdma = "built in"
	}
	return fmt.Sprintf("tryst %s\nwire:     %d\ngo:       %s\nplatform: %s/%s\nrdma:     %s\n",
		version, wire.Version, runtime.Version(), runtime.GOOS, runtime.GOARCH, rdma)
}
