package retention_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/types/known/durationpb"
	"pgregory.net/rapid"

	"github.com/stowage-registry/stowage/backend/lifecycle/retention"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/internal/testenv"
)

const (
	versions = v1.RetentionTarget_RETENTION_TARGET_VERSIONS
	untagged = v1.RetentionTarget_RETENTION_TARGET_UNTAGGED
	builds   = v1.RetentionTarget_RETENTION_TARGET_BUILDS
)

var now = time.Date(2030, 3, 1, 0, 0, 0, 0, time.UTC)

func hoursAgo(hours int) time.Time { return now.Add(-time.Duration(hours) * time.Hour) }

func hours(count int) *durationpb.Duration { return durationpb.New(time.Duration(count) * time.Hour) }

func chosen(policy retention.Policy, held []*retention.Version, run retention.Run) (names []string) {
	for _, item := range policy.Choose("team/app", held, run) {
		names = append(names, item.Version.Name+item.Build)
	}
	slices.Sort(names)
	return names
}

func TestWhatEachRuleLetsGo(t *testing.T) {
	held := []*retention.Version{
		{Name: "orphan", PushedAt: hoursAgo(1), AttachedTo: []string{"elsewhere"}, Tags: []string{"x.sig"}},
		{Name: "bare", PushedAt: hoursAgo(2)},
		{Name: "c", PushedAt: hoursAgo(3), Tags: []string{"pr-7"}, Builds: []retention.Build{
			{Name: "#1", PushedAt: hoursAgo(9)}, {Name: "#2", PushedAt: hoursAgo(6)}, {Name: "#3", PushedAt: hoursAgo(3)},
		}},
		{Name: "b", PushedAt: hoursAgo(4), Tags: []string{"v2"}, Contains: []string{"alias"}},
		{Name: "child", AltName: "alias", PushedAt: hoursAgo(5)},
		{Name: "a", PushedAt: hoursAgo(6), UsedAt: hoursAgo(1), Tags: []string{"v1"}},
	}
	for name, c := range map[string]struct {
		rules []*v1.RetentionRule
		want  string
	}{
		"no rule":           {nil, ""},
		"the newest":        {[]*v1.RetentionRule{{Target: versions, KeepNewest: 2}}, "a b child"},
		"a child's place":   {[]*v1.RetentionRule{{Target: versions, KeepNewest: 4}}, ""},
		"used":              {[]*v1.RetentionRule{{Target: versions, KeepUsedWithin: hours(3)}}, "b c child"},
		"published":         {[]*v1.RetentionRule{{Target: versions, KeepPublishedWithin: hours(3)}}, "a b c child"},
		"matching":          {[]*v1.RetentionRule{{Target: versions, KeepMatching: []string{"v?", "bare"}}}, "c orphan"},
		"some versions":     {[]*v1.RetentionRule{{Target: versions, Versions: []string{"pr-*"}}}, "c"},
		"other packages":    {[]*v1.RetentionRule{{Target: untagged, Packages: []string{"app"}}}, ""},
		"untagged":          {[]*v1.RetentionRule{{Target: untagged, Packages: []string{"team/*"}}}, "bare"},
		"untagged apart":    {[]*v1.RetentionRule{{Target: untagged}, {Target: versions, KeepNewest: 2}}, "a bare"},
		"any rule keeps":    {[]*v1.RetentionRule{{Target: versions, KeepNewest: 1}, {Target: versions, KeepMatching: []string{"v1"}}}, "b c child"},
		"the newest build":  {[]*v1.RetentionRule{{Target: builds}}, "c#1 c#2"},
		"the recent builds": {[]*v1.RetentionRule{{Target: builds, KeepPublishedWithin: hours(7)}}, "c#1"},
	} {
		policy := testenv.Must(retention.Parse(&v1.RetentionPolicy{Rules: c.rules}))(t)
		testenv.Equal(t, name, strings.Join(chosen(policy, held, retention.Run{Now: now}), " "), c.want)
	}
}

func TestNothingThatStaysLosesAPart(t *testing.T) {
	testenv.Property(t, func(t *rapid.T) {
		const count = 10
		others := rapid.SliceOfN(rapid.Map(rapid.IntRange(0, count), func(n int) string { return fmt.Sprint(n) }), 0, 2)
		rarely := rapid.Map(rapid.IntRange(0, 7), func(n int) bool { return n == 7 })
		held, barred := make([]*retention.Version, count), map[string]bool{}
		for i := range held {
			held[i] = &retention.Version{
				ID: int64(i), Name: fmt.Sprint(i), PushedAt: hoursAgo(rapid.IntRange(0, 9).Draw(t, "age")), Protected: rarely.Draw(t, "pinned"),
				Tags: others.Draw(t, "tags"), Contains: others.Draw(t, "children"), AttachedTo: others.Draw(t, "subjects"),
			}
			barred[held[i].Name] = rarely.Draw(t, "outside the preview")
		}
		policy, _ := retention.Parse(&v1.RetentionPolicy{Rules: []*v1.RetentionRule{
			{Target: rapid.SampledFrom([]v1.RetentionTarget{versions, untagged}).Draw(t, "target"), KeepNewest: rapid.Int32Range(1, 3).Draw(t, "newest")},
		}})
		gone := chosen(policy, held, retention.Run{Now: now, Allowed: func(item retention.Item) bool { return !barred[item.Version.Name] }})
		goes := func(name string) bool { return slices.Contains(gone, name) }
		for _, version := range held {
			subjectStays := slices.ContainsFunc(version.AttachedTo, func(name string) bool { return name != fmt.Sprint(count) && !goes(name) })
			if goes(version.Name) && (version.Protected || barred[version.Name] || subjectStays) || !goes(version.Name) && slices.ContainsFunc(version.Contains, goes) {
				t.Fatalf("%+v, with %v gone", version, gone)
			}
		}
	})
}

func TestUnsafeRulesAreRefused(t *testing.T) {
	newer := &v1.RetentionRule{Target: untagged}
	newer.ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, 99, protowire.VarintType), 1))
	for want, rule := range map[string]*v1.RetentionRule{
		"known target":   {KeepNewest: 1},
		"every version":  {Target: versions},
		"negative":       {Target: untagged, KeepUsedWithin: hours(-1)},
		"not for builds": {Target: builds, KeepUsedWithin: hours(1)},
		"is empty":       {Target: versions, KeepMatching: []string{""}},
		"does not know":  newer,
	} {
		if _, err := retention.Parse(&v1.RetentionPolicy{Rules: []*v1.RetentionRule{rule}}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v, want %q", rule, err, want)
		}
	}
}
