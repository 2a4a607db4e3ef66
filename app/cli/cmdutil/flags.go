package cmdutil

import (
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// AnyChanged reports whether the command line has one of the flags.
func AnyChanged(flags *pflag.FlagSet) (changed bool) {
	flags.VisitAll(func(flag *pflag.Flag) { changed = changed || flag.Changed })
	return changed
}

// CheckRepeats refuses a second value for a flag that takes one, where pflag would keep
// the last. It sets no flag, and leaves any other mistake for cobra to report.
func CheckRepeats(root *cobra.Command, args []string) (repeated error) {
	command, rest, _ := root.Find(args)
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.Usage = func() {}
	flags.AddFlagSet(command.Flags())
	flags.AddFlagSet(command.InheritedFlags())
	given := map[string]string{}
	_ = flags.ParseAll(rest, func(flag *pflag.Flag, value string) error {
		_, isList := flag.Value.(pflag.SliceValue)
		earlier, seen := given[flag.Name]
		if sameSwitch := flag.Value.Type() == "bool" && value == earlier; seen && !isList && !sameSwitch {
			repeated = fmt.Errorf("--%s is given twice, and takes one value", flag.Name)
		}
		given[flag.Name] = value
		return nil
	})
	return repeated
}

// LimitFlag adds --limit.
func LimitFlag(command *cobra.Command, limit *int) {
	command.Flags().IntVar(limit, "limit", 50, "how many of the newest to show; 0 for all")
}
