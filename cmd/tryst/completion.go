package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tryst/tryst/internal/tool/tune"
	"github.com/tryst/tryst/rendezvous"
)

func newCompletionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "completion bash|zsh|fish",
		Short: "Print a script with which a shell completes tryst's commands and flags",
		Long: `Print a script with which a shell completes tryst's commands and flags. Put the line
for your shell in its start-up file. bash needs the package bash-completion, and zsh
must have run compinit.`,
		Example: `  source <(tryst completion bash)
  source <(tryst completion zsh)
  tryst completion fish | source`,
		ValidArgs: []string{"bash", "zsh", "fish"},
		RunE: func(cmd *cobra.Command, args []string) error {
			root, out := cmd.Root(), cmd.OutOrStdout()
			switch strings.Join(args, " ") {
			case "bash":
				return root.GenBashCompletionV2(out, true)
			case "zsh":
				return root.GenZshCompletion(out)
			case "fish":
				return root.GenFishCompletion(out, true)
			}
			return fmt.Errorf("name one shell of %s, as in: tryst completion bash", strings.Join(cmd.ValidArgs, ", "))
		},
	}
}

// addCompletions says what can follow cmd, the commands below it, and their flags. It goes by
// the names that the help gives to arguments, so a new flag for a `file` needs nothing here.
func addCompletions(cmd *cobra.Command) {
	if cmd.ValidArgs == nil {
		cmd.ValidArgsFunction = completePath(cmd.Use)
	}
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		_ = cmd.RegisterFlagCompletionFunc(flag.Name, completeFlag(flag)) // fails only for a flag that has one
	})
	for _, sub := range cmd.Commands() {
		addCompletions(sub)
	}
}

func completeFlag(flag *pflag.Flag) cobra.CompletionFunc {
	switch flag.Name {
	case "transport":
		return completeList(strings.Split(flag.DefValue, ","))
	case "protocol":
		return completeProtocol(rendezvous.Forceable())
	case "against":
		return completeProtocol(tune.Alternatives)
	}
	argument, _ := pflag.UnquoteUsage(flag)
	return completePath(argument)
}

// completePath leaves the shell to offer files or folders, if usage names one.
func completePath(usage string) cobra.CompletionFunc {
	for word := range strings.FieldsSeq(strings.ToLower(usage)) {
		switch strings.Trim(word, "[]") {
		case "program", "file", "path":
			return cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault)
		case "dir", "folder", "packages":
			return cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs)
		}
	}
	return cobra.NoFileCompletions
}

func completeProtocol(protocols []rendezvous.Protocol) cobra.CompletionFunc {
	var names []string
	for _, p := range protocols {
		names = append(names, p.String())
	}
	return cobra.FixedCompletions(names, cobra.ShellCompDirectiveNoFileComp)
}

// completeList offers, after the last comma, the names that the list does not have yet.
func completeList(names []string) cobra.CompletionFunc {
	return func(_ *cobra.Command, _ []string, typed string) (lists []string, _ cobra.ShellCompDirective) {
		head := typed[:strings.LastIndex(typed, ",")+1]
		for _, name := range names {
			if !slices.Contains(strings.Split(head, ","), name) {
				lists = append(lists, head+name)
			}
		}
		return lists, cobra.ShellCompDirectiveNoFileComp
	}
}
