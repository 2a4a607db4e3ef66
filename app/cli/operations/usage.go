package operations

import (
	"context"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/stowage-registry/stowage/app/cli/cmdutil"
	"github.com/stowage-registry/stowage/client"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

func (a *app) usage() *cobra.Command {
	command := a.Command("usage NS[/REPO]", "Show what a namespace or a repository stores and has sent", func(ctx context.Context, api *client.Client, args []string) error {
		counters, err := readCounters(ctx, api, args[0])
		if err != nil {
			return err
		}
		return a.PrintCounters(counters)
	})
	command.AddCommand(a.usageReport(), a.usageTop())
	return command
}

func readCounters(ctx context.Context, api *client.Client, scope string) ([]cmdutil.Counter, error) {
	if strings.Contains(scope, "/") {
		usage, err := api.Usage.GetRepositoryUsage(ctx, &v1.GetRepositoryUsageRequest{Repository: scope, IncludeReclaimable: true})
		counters := []cmdutil.Counter{{Name: "artifacts_count", Value: usage.GetArtifactsCount()}, {Name: "size_bytes", Value: usage.GetSizeBytes()}, {Name: "trash_bytes", Value: usage.GetTrashBytes()}}
		return append(counters, sharedCounters(usage)...), err
	}
	usage, err := api.Usage.GetNamespaceUsage(ctx, &v1.GetNamespaceUsageRequest{Namespace: scope, IncludeReclaimable: true})
	if err != nil {
		return nil, err
	}
	counters := []cmdutil.Counter{{Name: "components_count", Value: usage.GetComponentsCount()}, {Name: "deduplicated_size_bytes", Value: usage.GetDeduplicatedSizeBytes()}}
	if usage.QuotaBytes != nil {
		counters = append(counters, cmdutil.Counter{Name: "quota_bytes", Value: usage.GetQuotaBytes()})
	}
	counters = append(counters, cmdutil.Counter{Name: "trash_bytes", Value: usage.GetTrashBytes()}, cmdutil.Counter{Name: "awaiting_collection_bytes", Value: usage.GetAwaitingCollectionBytes()})
	return append(counters, sharedCounters(usage)...), nil
}

func sharedCounters(usage interface {
	GetMetadataBytes() int64
	GetDownloadsCount() int64
	GetEgressBytes() int64
	GetLastReconciledAt() *timestamppb.Timestamp
}) []cmdutil.Counter {
	counters := []cmdutil.Counter{
		{Name: "metadata_bytes", Value: usage.GetMetadataBytes()}, {Name: "downloads_count", Value: usage.GetDownloadsCount()}, {Name: "egress_bytes", Value: usage.GetEgressBytes()},
	}
	if at := usage.GetLastReconciledAt(); at != nil {
		counters = append(counters, cmdutil.Counter{Name: "last_reconciled_at", Value: at.GetSeconds()})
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

func (packageUsageView) Header() []string {
	return []string{"REPOSITORY", "PACKAGE", "VERSIONS", "SIZE", "DELETING FREES"}
}

func (v packageUsageView) Row() []string {
	return []string{v.Repository, v.Package, strconv.FormatInt(v.Versions, 10), cmdutil.ShowSize(&v.SizeBytes), cmdutil.ShowSize(&v.FreedBytes)}
}

func (a *app) usageTop() *cobra.Command {
	var limit int32
	command := a.Command("top NS", "List the largest packages, and what deleting each would free", func(ctx context.Context, api *client.Client, args []string) error {
		largest, err := api.Usage.ListLargestPackages(ctx, &v1.ListLargestPackagesRequest{Namespace: args[0], Limit: limit})
		if err != nil {
			return err
		}
		return cmdutil.PrintList(a.App, cmdutil.Mapped(largest.GetPackages(), func(p *v1.PackageUsage) packageUsageView {
			return packageUsageView{p.GetRepository(), p.GetPackage(), p.GetVersionsCount(), p.GetSizeBytes(), p.GetFreedBytes()}
		}))
	})
	command.Flags().Int32Var(&limit, "limit", 20, "how many to list, up to 1000")
	return command
}

func (a *app) reconcile() *cobra.Command {
	return a.Command("reconcile NS", "Recompute a namespace's counters now, and correct any that are wrong", func(ctx context.Context, api *client.Client, args []string) error {
		drift, err := api.Usage.ReconcileNamespace(ctx, &v1.ReconcileNamespaceRequest{Namespace: args[0]})
		switch {
		case err != nil:
			return err
		case a.AsJSON:
			return a.PrintCounters([]cmdutil.Counter{{Name: "drift_bytes", Value: drift.GetDriftBytes()}, {Name: "drift_count", Value: drift.GetDriftCount()}})
		case drift.GetDriftBytes()+drift.GetDriftCount() == 0:
			return a.Done("The counters of %s are exact.", args[0])
		}
		return a.Done("Corrected the counters of %s. They were off by %d bytes and %d versions.", args[0], drift.GetDriftBytes(), drift.GetDriftCount())
	})
}
