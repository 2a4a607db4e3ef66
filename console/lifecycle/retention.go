package lifecycle

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/stowage-registry/stowage/console/ui"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/internal/timespan"
	"github.com/stowage-registry/stowage/shims/web"
)

var retentionTargets = []ui.Choice{
	{Value: v1.RetentionTarget_RETENTION_TARGET_VERSIONS.String(), Label: "Versions"},
	{Value: v1.RetentionTarget_RETENTION_TARGET_UNTAGGED.String(), Label: "Untagged versions"},
	{Value: v1.RetentionTarget_RETENTION_TARGET_BUILDS.String(), Label: "Builds of a snapshot"},
}

func showRetention(ctx context.Context, v *ui.Visit) error {
	found, err := v.Backend.Lifecycle.GetRetention(ctx, &v1.GetRetentionRequest{Repository: v.Scope})
	if err != nil {
		return err
	}
	return v.Show(v.ScopeFrame("Retention"), retentionPage(v, found))
}

func describeCover(rule *v1.RetentionRule) string {
	text := ui.Word(rule.GetTarget())
	if at := slices.IndexFunc(retentionTargets, func(c ui.Choice) bool { return c.Value == rule.GetTarget().String() }); at >= 0 {
		text = retentionTargets[at].Label
	}
	if patterns := rule.GetVersions(); len(patterns) > 0 {
		text += " matching " + strings.Join(patterns, ", ")
	}
	return text + " of " + cmp.Or(strings.Join(rule.GetPackages(), ", "), "every package")
}

func describeKeeping(rule *v1.RetentionRule) string {
	var kept []string
	if newest := rule.GetKeepNewest(); newest > 0 {
		kept = append(kept, "the newest "+ui.Number(int64(newest)))
	}
	if used := rule.GetKeepUsedWithin().AsDuration(); used > 0 {
		kept = append(kept, "those used within "+timespan.Format(used))
	}
	if published := rule.GetKeepPublishedWithin().AsDuration(); published > 0 {
		kept = append(kept, "those published within "+timespan.Format(published))
	}
	if patterns := rule.GetKeepMatching(); len(patterns) > 0 {
		kept = append(kept, "those matching "+strings.Join(patterns, ", "))
	}
	return cmp.Or(strings.Join(kept, "; "), "none")
}

// previewRetention takes the form's rule, or with no target the saved ones.
func previewRetention(ctx context.Context, v *ui.Visit) error {
	f, request := &ui.Form{Visit: v}, &v1.PreviewRetentionRequest{Repository: v.Scope}
	if v.Entered("target") != "" {
		request.Policy = &v1.RetentionPolicy{Rules: []*v1.RetentionRule{{
			Target: ui.Chosen[v1.RetentionTarget](f, "target", v1.RetentionTarget_value), Packages: f.Lines("packages"),
			KeepNewest: f.Count("newest"), KeepUsedWithin: f.Span("used"), KeepPublishedWithin: f.Span("published"),
		}}}
	}
	var started *v1.PreviewRetentionResponse
	if f.Err == nil {
		started, f.Err = v.Backend.Lifecycle.PreviewRetention(ctx, request)
	}
	if f.Err != nil {
		return v.Refuse(ctx, f.Err, showRetention)
	}
	return v.Redirect(v.To(v.Scope, "task", "id", started.GetTask().GetId()))
}

func describeItems(counts *v1.TaskCounts) string {
	if counts.GetBuilds() == 0 {
		return ui.Count(counts.GetVersions(), "version")
	}
	return ui.Count(counts.GetVersions(), "version") + " and " + ui.Count(counts.GetBuilds(), "build")
}

func askApplyRetention(ctx context.Context, v *ui.Visit) error {
	view, err := readTask(ctx, v, ui.MaxNamed)
	if err != nil {
		return err
	}
	if !view.mayBeApplied() {
		return web.Refuse(http.StatusBadRequest, "that is not a finished preview with something to remove")
	}
	var removes []string
	for _, item := range view.items.GetItems() {
		removes = append(removes, ui.Short(strings.TrimSpace(item.GetPackage()+" "+item.GetVersion()+" "+item.GetBuild())))
	}
	if rest := view.GetCounts().GetVersions() + view.GetCounts().GetBuilds() - int64(len(removes)); rest > 0 {
		removes = append(removes, "and "+ui.Number(rest)+" more")
	}
	return v.Ask(ui.Question{
		Title: "Move " + describeItems(view.GetCounts()) + " to the trash?", Verb: "Move to the trash",
		Lead: "This removes what the preview lists, except what its rules have come to keep since:", Removes: removes,
		After: "You can restore them until they are purged.", Action: v.Here(), Back: v.To(v.Scope, "task", "id", view.GetId()),
	})
}

func applyRetention(ctx context.Context, v *ui.Visit) error {
	// With no preview, the API would apply the saved rules unseen.
	if v.Field("id") == "" {
		return web.NotFound("the address names no preview")
	}
	started, err := v.Backend.Lifecycle.ApplyRetention(ctx, &v1.ApplyRetentionRequest{Repository: v.Scope, PreviewTaskId: v.Field("id")})
	if err != nil {
		return err
	}
	return v.Redirect(v.To(v.Scope, "task", "id", started.GetTask().GetId()))
}
