package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/tools/go/analysis/unitchecker"

	"github.com/tryst/tryst/internal/tool/vet"
)

func newVetCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "vet [flags of go vet] [packages]",
		Short: "Find mistakes in the use of tryst, and transfers that could overlap with work",
		Long: `Read the source of Go packages (by default, the one in this directory), and report
mistakes: misused requests and buffers, collectives that only some ranks reach, sends that
wait for each other, tags and element types that cannot match, and an Init without a Close.
It also reports calls that hold up independent work. It is short for go vet -vettool=$(which tryst).

  -overlap=false   report only mistakes
  -fix             rewrite the calls whose overlapped form is sure; with -diff, only show how
  -json            print JSON

The exit status is 1 if it reports anything, even advice, or if a package does not compile.
With -json or -fix, as in go vet, reports leave the exit status 0.`,
		Example:               "  tryst vet ./...\n  tryst vet -fix -diff ./solver",
		DisableFlagParsing:    true,
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			if asksForHelp(args) {
				return cmd.Help()
			}
			self, err := os.Executable()
			if err != nil {
				return err
			}
			goVet := exec.CommandContext(cmd.Context(), "go", append([]string{"vet", "-vettool=" + self}, args...)...)
			goVet.Stdout, goVet.Stderr = cmd.OutOrStdout(), cmd.ErrOrStderr()
			err = goVet.Run()
			if exit := new(exec.ExitError); errors.As(err, &exit) {
				return errors.New("vet has something to report: see above")
			}
			if err != nil {
				return fmt.Errorf("vet needs the go command: %w", err)
			}
			return nil
		},
	}
}

// serveGoVet does not return if args are those with which go vet runs its tool: a question
// about the tool, or flags and the file that describes a package.
func serveGoVet(args []string) {
	if len(args) == 0 {
		return
	}
	asked := slices.Equal(args, []string{"-V=full"}) || slices.Equal(args, []string{"-flags"})
	if asked || strings.HasSuffix(args[len(args)-1], ".cfg") && (len(args) == 1 || strings.HasPrefix(args[0], "-")) {
		unitchecker.Main(vet.All...)
	}
}
