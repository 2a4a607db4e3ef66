package cli

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"google.golang.org/protobuf/types/known/durationpb"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

const day = 24 * time.Hour

// age is a duration that may also be written in days.
type age time.Duration

func (a *age) Set(text string) error {
	span, err := time.ParseDuration(text)
	if number, inDays := strings.CutSuffix(text, "d"); inDays {
		var days uint64
		days, err = strconv.ParseUint(number, 10, 16)
		span = time.Duration(days) * day
	}
	if err != nil || span < 0 {
		return fmt.Errorf("%q is not a time such as 30d or 12h", text)
	}
	*a = age(span)
	return nil
}

func (a *age) String() string {
	switch span := time.Duration(*a); {
	case span == 0:
		return ""
	case span%day == 0:
		return fmt.Sprint(int64(span/day), "d")
	default:
		return span.String()
	}
}

func (*age) Type() string { return "time" }

func (a *age) proto() *durationpb.Duration { return durationpb.New(time.Duration(*a)) }

// ruleFlags describe one retention rule.
type ruleFlags struct {
	flags           *pflag.FlagSet
	given           v1.RetentionRule
	target          string
	used, published age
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

func (f *ruleFlags) anyGiven() bool { return anyChanged(f.flags) }

func (f *ruleFlags) rule() (_ *v1.RetentionRule, err error) {
	f.given.KeepUsedWithin, f.given.KeepPublishedWithin = f.used.proto(), f.published.proto()
	f.given.Target, err = parseWord[v1.RetentionTarget]("--target", f.target, v1.RetentionTarget_name)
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
		word(rule.GetTarget()), rule.GetPackages(), rule.GetVersions(), rule.GetKeepNewest(),
		rule.GetKeepUsedWithin().GetSeconds(), rule.GetKeepPublishedWithin().GetSeconds(), rule.GetKeepMatching(),
	}
}

func (ruleView) header() []string {
	return []string{"TARGET", "PACKAGES", "VERSIONS", "KEEP NEWEST", "USED", "PUBLISHED", "MATCHING"}
}

func (v ruleView) row() []string {
	showAge := func(seconds int64) string { return new(age(time.Duration(seconds) * time.Second)).String() }
	return []string{
		v.Target, strings.Join(v.Packages, ","), strings.Join(v.Versions, ","), strconv.Itoa(int(v.KeepNewest)),
		showAge(v.UsedSeconds), showAge(v.PublishedSeconds), strings.Join(v.KeepMatching, ","),
	}
}
