package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tryst/tryst/internal/settings"
)

const maxSecret = 4096

// settingFlags gives cmd a flag for each setting. The function returned checks
// the flags that were given, and returns them as NAME=value.
func settingFlags(cmd *cobra.Command) func() ([]string, error) {
	cmd.Flags().SortFlags = false // which would scatter the command's own flags among these
	for _, s := range settings.Table {
		if help := s.Help + " ($" + s.Name + ")"; s.Switch {
			cmd.Flags().Bool(s.Flag, false, help)
		} else {
			cmd.Flags().String(s.Flag, s.Default, help)
		}
	}
	return func() ([]string, error) {
		var environ []string
		for _, s := range settings.Table {
			flag := cmd.Flags().Lookup(s.Flag)
			value := flag.Value.String()
			if !flag.Changed || strings.TrimSpace(value) == "" {
				continue
			}
			var err error
			if s.Private {
				value, err = readSecret(value)
			}
			entry := s.Name + "=" + value
			if err == nil {
				_, err = settings.Load([]string{entry})
			}
			if err != nil {
				return nil, fmt.Errorf("--%s: %w", s.Flag, err)
			}
			environ = append(environ, entry)
		}
		return environ, nil
	}
}

// readSecret leaves the path out of its errors, in case it is the secret itself.
func readSecret(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", fmt.Errorf("cannot open the file: %w", errors.Unwrap(err))
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxSecret+1))
	if err != nil {
		return "", err
	}
	secret := strings.TrimSpace(string(content))
	if secret == "" || len(content) > maxSecret || strings.Contains(secret, "\x00") {
		return "", fmt.Errorf("the file must hold 1 to %d bytes of text, such as the output of: openssl rand -hex 32", maxSecret)
	}
	return secret, nil
}
