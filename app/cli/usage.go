package cli

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/stowage-registry/stowage/client"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

// counter is shown by the end of its name: as bytes, as a time in Unix seconds,
// or as it is.
type counter struct {
	name  string
	value int64
}

func (c counter) shown() string {
	number := strconv.FormatInt(c.value, 10)
	switch {
	case strings.HasSuffix(c.name, "_bytes"):
		return number + " (" + showSize(&c.value) + ")"
	case strings.HasSuffix(c.name, "_at"):
		return showTime(new(time.Unix(c.value, 0)))
	}
	return number
}

func (a *app) printCounters(counters []counter) error {
	if a.asJSON {
		flat := map[string]int64{}
		for _, c := range counters {
			flat[c.name] = c.value
		}
		return printJSON(a, flat)
	}
	return a.printTable(append([][]string{{"COUNTER", "VALUE"}}, mapped(counters, func(c counter) []string { return []string{c.name, c.shown()} })...))
}

func (a *app) usage() *cobra.Command {
	command := a.command("usage NS[/REPO]", "Show what a namespace or a repository stores and has sent", func(ctx context.Context, api *client.Client, args []string) error {
		counters, err := readCounters(ctx, api, args[0])
		if err != nil {
			return err
		}
		return a.printCounters(counters)
	})
	command.AddCommand(a.usageReport(), a.usageTop())
	return command
}

func readCounters(ctx context.Context, api *client.Client, scope string) ([]counter, error) {
	if strings.Contains(scope, "/") {
		usage, err := api.Usage.GetRepositoryUsage(ctx, &v1.GetRepositoryUsageRequest{Repository: scope, IncludeReclaimable: true})
		counters := []counter{{"artifacts_count", usage.GetArtifactsCount()}, {"size_bytes", usage.GetSizeBytes()}, {"trash_bytes", usage.GetTrashBytes()}}
		return append(counters, sharedCounters(usage)...), err
	}
	usage, err := api.Usage.GetNamespaceUsage(ctx, &v1.GetNamespaceUsageRequest{Namespace: scope, IncludeReclaimable: true})
	if err != nil {
		return nil, err
	}
	counters := []counter{{"components_count", usage.GetComponentsCount()}, {"deduplicated_size_bytes", usage.GetDeduplicatedSizeBytes()}}
	if usage.QuotaBytes != nil {
		counters = append(counters, counter{"quota_bytes", usage.GetQuotaBytes()})
	}
	counters = append(counters, counter{"trash_bytes", usage.GetTrashBytes()}, counter{"awaiting_collection_bytes", usage.GetAwaitingCollectionBytes()})
	return append(counters, sharedCounters(usage)...), nil
}

func sharedCounters(usage interface {
	GetMetadataBytes() int64
	GetDownloadsCount() int64
	GetEgressBytes() int64
	GetLastReconciledAt() *timestamppb.Timestamp
}) []counter {
	counters := []counter{
		{"metadata_bytes", usage.GetMetadataBytes()}, {"downloads_count", usage.GetDownloadsCount()}, {"egress_bytes", usage.GetEgressBytes()},
	}
	if at := usage.GetLastReconciledAt(); at != nil {
		counters = append(counters, counter{"last_reconciled_at", at.GetSeconds()})
	}
	return counters
}

type packageUsageView struct {
	Repository string `json:"repository"`
	Package    string `json:"package"`
	Versions   int64  `json:"versions_count"`
	SizeBytes  int64  `json:"size_bytes"`
	FreedBytes int64  `json:"freed_bytes"`
}

func (packageUsageView) header() []string {
	return []string{"REPOSITORY", "PACKAGE", "VERSIONS", "SIZE", "DELETING FREES"}
}

func (v packageUsageView) row() []string {
	return []string{v.Repository, v.Package, strconv.FormatInt(v.Versions, 10), showSize(&v.SizeBytes), showSize(&v.FreedBytes)}
}

func (a *app) usageTop() *cobra.Command {
	var limit int32
	command := a.command("top NS", "List the largest packages, and what deleting each would free", func(ctx context.Context, api *client.Client, args []string) error {
		largest, err := api.Usage.ListLargestPackages(ctx, &v1.ListLargestPackagesRequest{Namespace: args[0], Limit: limit})
		if err != nil {
			return err
		}
		return printList(a, mapped(largest.GetPackages(), func(p *v1.PackageUsage) packageUsageView {
			return packageUsageView{p.GetRepository(), p.GetPackage(), p.GetVersionsCount(), p.GetSizeBytes(), p.GetFreedBytes()}
		}))
	})
	command.Flags().Int32Var(&limit, "limit", 20, "how many to list, up to 1000")
	return command
}

func (a *app) reconcile() *cobra.Command {
	return a.command("reconcile NS", "Recompute a namespace's counters now, and correct any that are wrong", func(ctx context.Context, api *client.Client, args []string) error {
		drift, err := api.Usage.ReconcileNamespace(ctx, &v1.ReconcileNamespaceRequest{Namespace: args[0]})
		switch {
		case err != nil:
			return err
		case a.asJSON:
			return a.printCounters([]counter{{"drift_bytes", drift.GetDriftBytes()}, {"drift_count", drift.GetDriftCount()}})
		case drift.GetDriftBytes()+drift.GetDriftCount() == 0:
			return a.done("The counters of %s are exact.", args[0])
		}
		return a.done("Corrected the counters of %s. They were off by %d bytes and %d versions.", args[0], drift.GetDriftBytes(), drift.GetDriftCount())
	})
}
