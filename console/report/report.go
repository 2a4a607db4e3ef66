// Package report sums up the usage history, for the console and for the command line.
package report

import (
	"context"
	"encoding/csv"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stowage-registry/stowage/client"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

// Line is one namespace or repository, over the period or on one day of it. Its
// JSON is what `stowage usage report --json` prints.
type Line struct {
	Kind       string     `json:"kind"`
	Namespace  string     `json:"namespace"`
	Repository string     `json:"repository"`
	DeletedAt  *time.Time `json:"deleted_at"`
	From       string     `json:"from"`
	To         string     `json:"to"`
	// ByteDays covers the days that are not missing, and is nil if all are.
	ByteDays    *int64            `json:"byte_days"`
	EgressBytes int64             `json:"egress_bytes"`
	Downloads   int64             `json:"downloads_count"`
	MissingDays []string          `json:"missing_days"`
	Labels      map[string]string `json:"labels"`
}

// Read returns a line for each record, or with daily for each of its days.
func Read(ctx context.Context, api *client.Client, request *v1.ListUsageHistoryRequest, daily bool) (lines []Line, _ error) {
	for record, err := range client.All(ctx, api.Usage.ListUsageHistory, request, (*v1.ListUsageHistoryResponse).GetRecords) {
		if err != nil {
			return nil, err
		}
		daysPerLine := max(len(record.GetDays()), 1)
		if daily {
			daysPerLine = 1
		}
		for days := range slices.Chunk(record.GetDays(), daysPerLine) {
			lines = append(lines, summarize(record, days))
		}
	}
	return lines, nil
}

func summarize(record *v1.UsageRecord, days []*v1.UsageDay) Line {
	line := Line{
		Kind: "repository", Namespace: record.GetNamespace(), Repository: record.GetRepository(),
		From: days[0].GetDay(), To: days[len(days)-1].GetDay(), MissingDays: []string{}, Labels: map[string]string{},
	}
	if line.Repository == "" {
		line.Kind = "namespace"
	}
	if at := record.GetDeleteTime(); at != nil {
		line.DeletedAt = new(at.AsTime())
	}
	for _, label := range record.GetLabels() {
		line.Labels[label.GetKey()] = label.GetValue()
	}
	var byteDays int64
	for _, day := range days {
		line.EgressBytes += day.GetEgressBytes()
		line.Downloads += day.GetDownloadsCount()
		if byteDays += day.GetByteDays(); day.ByteDays == nil {
			line.MissingDays = append(line.MissingDays, day.GetDay())
		} else {
			line.ByteDays = &byteDays
		}
	}
	return line
}

// WriteCSV gives each label key a column.
func WriteCSV(to io.Writer, lines []Line) error {
	all := map[string]string{}
	for _, line := range lines {
		maps.Copy(all, line.Labels)
	}
	keys := slices.Sorted(maps.Keys(all))
	rows := [][]string{{"kind", "namespace", "repository", "deleted_at", "from", "to", "byte_days", "egress_bytes", "downloads_count", "missing_days"}}
	for _, key := range keys {
		rows[0] = append(rows[0], "label:"+key)
	}
	for _, l := range lines {
		var deleted, stored string
		if l.DeletedAt != nil {
			deleted = l.DeletedAt.Format(time.RFC3339)
		}
		if l.ByteDays != nil {
			stored = strconv.FormatInt(*l.ByteDays, 10)
		}
		row := []string{
			l.Kind, l.Namespace, l.Repository, deleted, l.From, l.To, stored,
			strconv.FormatInt(l.EgressBytes, 10), strconv.FormatInt(l.Downloads, 10), strings.Join(l.MissingDays, " "),
		}
		for _, key := range keys {
			row = append(row, spreadsheetText(l.Labels[key]))
		}
		rows = append(rows, row)
	}
	return csv.NewWriter(to).WriteAll(rows)
}

// spreadsheetText keeps a spreadsheet from running a cell as a formula.
func spreadsheetText(cell string) string {
	if strings.IndexAny(strings.TrimSpace(cell), "=+-@") == 0 {
		return "'" + cell
	}
	return cell
}
