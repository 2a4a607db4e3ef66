package console

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/shims/web"
)

var retentionTargets = []choice{
	{v1.RetentionTarget_RETENTION_TARGET_VERSIONS.String(), "Versions"},
	{v1.RetentionTarget_RETENTION_TARGET_UNTAGGED.String(), "Untagged versions"},
	{v1.RetentionTarget_RETENTION_TARGET_BUILDS.String(), "Builds of a snapshot"},
}

func (v *visit) retention(ctx context.Context) error {
	found, err := v.Backend.Lifecycle.GetRetention(ctx, &v1.GetRetentionRequest{Repository: v.scope})
	if err != nil {
		return err
	}
	return v.show(v.scopeFrame("Retention"), retentionPage(v, found))
}

func describeCover(rule *v1.RetentionRule) string {
	text := word(rule.GetTarget())
	if at := slices.IndexFunc(retentionTargets, func(c choice) bool { return c.value == rule.GetTarget().String() }); at >= 0 {
		text = retentionTargets[at].label
	}
	if patterns := rule.GetVersions(); len(patterns) > 0 {
		text += " matching " + strings.Join(patterns, ", ")
	}
	return text + " of " + cmp.Or(strings.Join(rule.GetPackages(), ", "), "every package")
}

func describeKeeping(rule *v1.RetentionRule) string {
	var kept []string
	if newest := rule.GetKeepNewest(); newest > 0 {
		kept = append(kept, "the newest "+number(int64(newest)))
	}
	if used := rule.GetKeepUsedWithin().AsDuration(); used > 0 {
		kept = append(kept, "those used within "+span(used))
	}
	if published := rule.GetKeepPublishedWithin().AsDuration(); published > 0 {
		kept = append(kept, "those published within "+span(published))
	}
	if patterns := rule.GetKeepMatching(); len(patterns) > 0 {
		kept = append(kept, "those matching "+strings.Join(patterns, ", "))
	}
	return cmp.Or(strings.Join(kept, "; "), "none")
}

// previewRetention takes the form's rule, or with no target the saved ones.
func (v *visit) previewRetention(ctx context.Context) error {
	f, request := &form{visit: v}, &v1.PreviewRetentionRequest{Repository: v.scope}
	if v.entered("target") != "" {
		request.Policy = &v1.RetentionPolicy{Rules: []*v1.RetentionRule{{
			Target: chosen[v1.RetentionTarget](f, "target", v1.RetentionTarget_value), Packages: f.lines("packages"),
			KeepNewest: f.count("newest"), KeepUsedWithin: f.span("used"), KeepPublishedWithin: f.span("published"),
		}}}
	}
	var started *v1.PreviewRetentionResponse
	if f.err == nil {
		started, f.err = v.Backend.Lifecycle.PreviewRetention(ctx, request)
	}
	if f.err != nil {
		return v.refuse(ctx, f.err, (*visit).retention)
	}
	return v.redirect(v.to(v.scope, "task", "id", started.GetTask().GetId()))
}

func describeItems(counts *v1.TaskCounts) string {
	if counts.GetBuilds() == 0 {
		return count(counts.GetVersions(), "version")
	}
	return count(counts.GetVersions(), "version") + " and " + count(counts.GetBuilds(), "build")
}

func (v *visit) askApplyRetention(ctx context.Context) error {
	view, err := v.readTask(ctx, maxNamed)
	if err != nil {
		return err
	}
	if !view.mayBeApplied() {
		return web.Refuse(http.StatusBadRequest, "that is not a finished preview with something to remove")
	}
	var removes []string
	for _, item := range view.items.GetItems() {
		removes = append(removes, short(strings.TrimSpace(item.GetPackage()+" "+item.GetVersion()+" "+item.GetBuild())))
	}
	if rest := view.GetCounts().GetVersions() + view.GetCounts().GetBuilds() - int64(len(removes)); rest > 0 {
		removes = append(removes, "and "+number(rest)+" more")
	}
	return v.ask(question{
		title: "Move " + describeItems(view.GetCounts()) + " to the trash?", verb: "Move to the trash",
		lead: "This removes what the preview lists, except what its rules have come to keep since:", removes: removes,
		after: "You can restore them until they are purged.", action: v.here(), back: v.to(v.scope, "task", "id", view.GetId()),
	})
}

func (v *visit) applyRetention(ctx context.Context) error {
	// With no preview, the API would apply the saved rules unseen.
	if v.field("id") == "" {
		return web.NotFound("the address names no preview")
	}
	started, err := v.Backend.Lifecycle.ApplyRetention(ctx, &v1.ApplyRetentionRequest{Repository: v.scope, PreviewTaskId: v.field("id")})
	if err != nil {
		return err
	}
	return v.redirect(v.to(v.scope, "task", "id", started.GetTask().GetId()))
}
