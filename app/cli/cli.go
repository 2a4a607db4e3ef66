// Package cli is the stowage command.
package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
)

// Environment is the command's surroundings.
type Environment struct {
	// Stdin may be nil.
	Stdin          *os.File
	Stdout, Stderr io.Writer
	Getenv         func(name string) string
}

type app struct {
	Environment
	asJSON bool
}

// Run executes a command line and returns the exit code. A failure is one line
// on standard error.
func Run(ctx context.Context, args []string, environment Environment) int {
	a := &app{Environment: environment}
	root := &cobra.Command{
		Use:   "stowage",
		Short: "An artifact registry for npm, Maven, OCI and plain files",
		Long: "Stowage is an artifact registry for npm, Maven, OCI and plain files.\n\n" +
			"Commands that manage a registry find it through STOWAGE_URL and STOWAGE_TOKEN.\n" +
			"Without those they use the one that `stowage serve` runs for this user.",
		Version: version(), SilenceUsage: true, SilenceErrors: true,
	}
	root.PersistentFlags().BoolVar(&a.asJSON, "json", false, "print JSON for scripts")
	root.AddCommand(a.serve(), a.setup(), a.console(), a.namespace(), a.repo(), a.token(), a.principal(), a.grant(), a.whoami(), a.usage(), a.reconcile(), a.admission(), a.audit(), a.admin(), a.doctor(), a.backup(), a.restore())
	content := []*cobra.Command{a.packages(), a.versions(), a.tags(), a.files(), a.download()}
	offerBlocked(content...)
	root.AddCommand(content...)
	root.AddCommand(a.trash(), a.retention(), a.gc(), a.verify())
	root.AddCommand(a.upstreams(), a.blocks(), a.aliases(), a.upload())
	root.SetArgs(args)
	root.SetOut(a.Stdout)
	root.SetErr(a.Stderr)
	err := checkRepeats(root, args)
	if err == nil {
		err = root.ExecuteContext(ctx)
	}
	if err != nil {
		_, _ = fmt.Fprintln(a.Stderr, "stowage:", strings.Join(strings.Fields(a.explain(err)), " "))
		return 1
	}
	return 0
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}

// group is a command that only holds others. Cobra would answer an unknown one
// with the help text and success.
func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	command := &cobra.Command{
		Use: name, Short: short, Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(commands...)
	return command
}

// argumentsOf counts the words of a usage line such as "add NAME [SCOPE...]".
func argumentsOf(usage string) cobra.PositionalArgs {
	words := strings.Fields(usage)[1:]
	optional := strings.Count(usage, " [")
	return func(command *cobra.Command, args []string) error {
		if len(args) < len(words)-optional || len(args) > len(words) && !strings.Contains(usage, "...") {
			return fmt.Errorf("usage: %s", command.UseLine())
		}
		return nil
	}
}
