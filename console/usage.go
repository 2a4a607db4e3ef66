package console

import (
	"bytes"
	"context"
	"mime"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/stowage-registry/stowage/client"
	"github.com/stowage-registry/stowage/console/report"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/shims/web"
)

// usagePatience is how long the page waits, unless told to, for figures that read a whole namespace.
const usagePatience = 2 * time.Second

var periods = []int{30, 90, 365}

type usageView struct {
	*v1.GetNamespaceUsageResponse
	period      int
	first, last string
	// days has one for each day of the period, those before the namespace existed too.
	days    []*v1.UsageDay
	charts  []chart
	largest []*v1.PackageUsage
	// listable is by repository.
	listable map[string]bool
	// isPartial says that the trash and the largest packages took too long.
	isPartial bool
}

func (v *visit) usage(ctx context.Context) (err error) {
	view := usageView{period: periods[0]}
	if asked, _ := strconv.Atoi(v.field("days")); slices.Contains(periods, asked) {
		view.period = asked
	}
	if view.GetNamespaceUsageResponse, err = v.Backend.Usage.GetNamespaceUsage(ctx, &v1.GetNamespaceUsageRequest{Namespace: v.scope}); err != nil {
		return err
	}
	if view.days, err = v.history(ctx, view.period); err != nil {
		return err
	}
	view.first, view.last = view.days[0].GetDay(), view.days[view.period-1].GetDay()
	// The history trails the counters by a few seconds, which would look like a contradiction.
	view.days[view.period-1].ClosingBytes = new(view.GetDeduplicatedSizeBytes())
	view.charts = chartsOf(view.days)
	if err := v.measure(ctx, &view); err != nil {
		return err
	}
	if err := v.findListable(ctx, &view); err != nil {
		return err
	}
	return v.show(v.scopeFrame("Usage"), usagePage(v, view))
}

func (v *visit) history(ctx context.Context, period int) ([]*v1.UsageDay, error) {
	days, today := make([]*v1.UsageDay, period), v.clock.Now().UTC()
	for i := range days {
		days[i] = &v1.UsageDay{Day: today.AddDate(0, 0, i+1-period).Format(time.DateOnly), ClosingBytes: new(int64)}
	}
	request := &v1.ListUsageHistoryRequest{Namespace: v.scope, FirstDay: days[0].GetDay(), LastDay: days[period-1].GetDay(), PageSize: 1}
	for record, err := range client.All(ctx, v.Backend.Usage.ListUsageHistory, request, (*v1.ListUsageHistoryResponse).GetRecords) {
		if err != nil {
			return nil, err
		}
		if record.GetRepository() != "" || record.GetDeleteTime() != nil {
			continue
		}
		for _, recorded := range record.GetDays() {
			if at := slices.IndexFunc(days, func(one *v1.UsageDay) bool { return one.GetDay() == recorded.GetDay() }); at >= 0 {
				days[at] = recorded
			}
		}
		break
	}
	return days, nil
}

// measure adds the slow figures, if they come in time.
func (v *visit) measure(ctx context.Context, view *usageView) error {
	patience := usagePatience
	if v.field("wait") != "" {
		patience = pageTimeout
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer v.clock.AfterFunc(patience, cancel).Stop()
	largest, err := v.Backend.Usage.ListLargestPackages(ctx, &v1.ListLargestPackagesRequest{Namespace: v.scope})
	var usage *v1.GetNamespaceUsageResponse
	if err == nil {
		view.largest = largest.GetPackages()
		usage, err = v.Backend.Usage.GetNamespaceUsage(ctx, &v1.GetNamespaceUsageRequest{Namespace: v.scope, IncludeReclaimable: true})
	}
	if err == nil {
		view.TrashBytes = usage.TrashBytes
	}
	if view.isPartial = err != nil && ctx.Err() != nil; view.isPartial {
		return nil
	}
	return err
}

func (v *visit) usageCSV(ctx context.Context) error {
	request := &v1.ListUsageHistoryRequest{Namespace: v.scope, FirstDay: v.typed("from"), LastDay: v.typed("to")}
	lines, err := report.Read(ctx, v.Backend, request, v.field("daily") != "")
	if err != nil {
		return err
	}
	var text bytes.Buffer
	if err := report.WriteCSV(&text, lines); err != nil {
		return err
	}
	name := "usage-" + v.scope + "-" + request.GetFirstDay() + "-" + request.GetLastDay() + ".csv"
	v.w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
	web.Write(v.w, http.StatusOK, "text/csv; charset=utf-8", text.Bytes())
	return nil
}

func (v *visit) setQuota(ctx context.Context) error {
	f := &form{visit: v}
	request := &v1.SetQuotaRequest{Namespace: v.scope, QuotaBytes: f.size("quota")}
	if f.err == nil {
		_, f.err = v.Backend.Namespaces.SetQuota(ctx, request)
	}
	if f.err != nil {
		return v.refuse(ctx, f.err, (*visit).usage)
	}
	return v.redirect(v.to(v.scope, "usage", noticeField, saved))
}

func (v *visit) periodLinks(chosen int) (links []link) {
	for _, days := range periods {
		links = append(links, link{count(days, "day"), v.to(v.scope, "usage", "days", strconv.Itoa(days)), days == chosen})
	}
	return links
}

// share is in thousandths, and rounds down so that only what is full looks full.
func share(used, limit int64) int64 {
	if used >= limit {
		return 1000
	}
	return min(int64(1000*float64(used)/float64(limit)), 999)
}

// charged is what the quota counts.
func charged(usage *v1.GetNamespaceUsageResponse) int64 {
	return usage.GetDeduplicatedSizeBytes() + usage.GetMetadataBytes()
}

func describeQuota(usage *v1.GetNamespaceUsageResponse) string {
	used, quota := charged(usage), usage.GetQuotaBytes()
	if used > quota {
		return size(used-quota) + " over " + size(quota)
	}
	return number(share(used, quota)/10) + "% of " + size(quota)
}

// findListable notes which of the largest packages have a page that the caller may open.
func (v *visit) findListable(ctx context.Context, view *usageView) error {
	view.listable = map[string]bool{}
	for _, one := range view.largest {
		if _, known := view.listable[one.GetRepository()]; known {
			continue
		}
		_, err := v.Backend.Repositories.GetRepository(ctx, &v1.GetRepositoryRequest{Repository: one.GetRepository()})
		if err != nil && !isGone(err) {
			return err
		}
		view.listable[one.GetRepository()] = err == nil
	}
	return nil
}
