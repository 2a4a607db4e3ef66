package lifecycle

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/stowage-registry/stowage/app/cli/cmdutil"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

// ruleFlags describe one retention rule.
type ruleFlags struct {
	flags           *pflag.FlagSet
	given           v1.RetentionRule
	target          string
	used, published cmdutil.Age
}

// register adds the flags that say what a rule covers, and with keeping those that say what it keeps.
func (f *ruleFlags) register(command *cobra.Command, keeping bool) {
	f.flags = pflag.NewFlagSet("", pflag.ContinueOnError)
	f.flags.StringVar(&f.target, "target", "versions", "what the rule is for: versions, untagged (versions) or builds (of a snapshot)")
	f.flags.StringSliceVar(&f.given.Packages, "packages", nil, "only the packages that match these `patterns`")
	f.flags.StringSliceVar(&f.given.Versions, "versions", nil, "only the versions whose name or tag matches these `patterns`")
	if keeping {
		f.flags.Int32Var(&f.given.KeepNewest, "keep-newest", 0, "keep this `number` of the last pushed")
		f.flags.Var(&f.used, "keep-used", "keep what was read or pushed within this time, such as 30d")
		f.flags.Var(&f.published, "keep-published", "keep what was pushed within this time")
		f.flags.StringSliceVar(&f.given.KeepMatching, "keep-matching", nil, "keep the versions whose name or tag matches these `patterns`")
	}
	command.Flags().AddFlagSet(f.flags)
}

func (f *ruleFlags) anyGiven() bool { return cmdutil.AnyChanged(f.flags) }

func (f *ruleFlags) rule() (_ *v1.RetentionRule, err error) {
	f.given.KeepUsedWithin, f.given.KeepPublishedWithin = f.used.Proto(), f.published.Proto()
	f.given.Target, err = cmdutil.ParseWord[v1.RetentionTarget]("--target", f.target, v1.RetentionTarget_name)
	return &f.given, err
}

func coverTheSame(a, b *v1.RetentionRule) bool {
	return a.GetTarget() == b.GetTarget() && slices.Equal(a.GetPackages(), b.GetPackages()) && slices.Equal(a.GetVersions(), b.GetVersions())
}

type ruleView struct {
	Target           string   `json:"target"`
	Packages         []string `json:"packages,omitempty"`
	Versions         []string `json:"versions,omitempty"`
	KeepNewest       int32    `json:"keep_newest,omitempty"`
	UsedSeconds      int64    `json:"keep_used_within_seconds,omitempty"`
	PublishedSeconds int64    `json:"keep_published_within_seconds,omitempty"`
	KeepMatching     []string `json:"keep_matching,omitempty"`
}

func viewRule(rule *v1.RetentionRule) ruleView {
	return ruleView{
		cmdutil.Word(rule.GetTarget()), rule.GetPackages(), rule.GetVersions(), rule.GetKeepNewest(),
		rule.GetKeepUsedWithin().GetSeconds(), rule.GetKeepPublishedWithin().GetSeconds(), rule.GetKeepMatching(),
	}
}

func (ruleView) Header() []string {
	return []string{"TARGET", "PACKAGES", "VERSIONS", "KEEP NEWEST", "USED", "PUBLISHED", "MATCHING"}
}

func (v ruleView) Row() []string {
	showAge := func(seconds int64) string { return new(cmdutil.Age(time.Duration(seconds) * time.Second)).String() }
	return []string{
		v.Target, strings.Join(v.Packages, ","), strings.Join(v.Versions, ","), strconv.Itoa(int(v.KeepNewest)),
		showAge(v.UsedSeconds), showAge(v.PublishedSeconds), strings.Join(v.KeepMatching, ","),
	}
}
