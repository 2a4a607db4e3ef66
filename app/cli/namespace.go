package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/stowage-registry/stowage/app/config"
	"github.com/stowage-registry/stowage/client"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

type namespaceView struct {
	Name       string     `json:"name"`
	QuotaBytes *int64     `json:"quota_bytes"`
	Labels     labelsView `json:"labels"`
	CreatedAt  *time.Time `json:"created_at"`
}

// labelsView has each label's value by its key.
type labelsView map[string]string

func viewLabels(labels []*v1.Label) labelsView {
	shown := labelsView{}
	for _, label := range labels {
		shown[label.GetKey()] = label.GetValue()
	}
	return shown
}

func (v labelsView) String() string {
	return strings.Join(mapped(slices.Sorted(maps.Keys(v)), func(key string) string { return key + "=" + v[key] }), ", ")
}

func parseLabels(pairs []string) (labels []*v1.Label, err error) {
	for _, pair := range pairs {
		key, value, ok := strings.Cut(pair, "=")
		if !ok {
			return nil, fmt.Errorf("label %q must be written KEY=VALUE", pair)
		}
		labels = append(labels, &v1.Label{Key: key, Value: value})
	}
	return labels, nil
}

func viewNamespace(namespace *v1.Namespace) namespaceView {
	return namespaceView{namespace.GetName(), namespace.QuotaBytes, viewLabels(namespace.GetLabels()), timeOf(namespace.GetCreateTime())}
}

func (namespaceView) header() []string { return []string{"NAME", "QUOTA", "CREATED", "LABELS"} }

func (v namespaceView) row() []string {
	return []string{v.Name, showSize(v.QuotaBytes), showTime(v.CreatedAt), v.Labels.String()}
}

func listNamespaces(ctx context.Context, api *client.Client) ([]*v1.Namespace, error) {
	return client.Collect(client.All(ctx, api.Namespaces.ListNamespaces, &v1.ListNamespacesRequest{}, (*v1.ListNamespacesResponse).GetNamespaces))
}

func parseQuota(text string) (quota *int64, err error) {
	if text != "none" {
		quota = new(int64)
		*quota, err = config.ParseSize(text)
	}
	return quota, err
}

func (a *app) namespace() *cobra.Command {
	list := a.command("list", "List namespaces", func(ctx context.Context, api *client.Client, _ []string) error {
		namespaces, err := listNamespaces(ctx, api)
		if err != nil {
			return err
		}
		return printList(a, mapped(namespaces, viewNamespace))
	})
	remove := a.command("delete NS", "Delete an empty namespace", func(ctx context.Context, api *client.Client, args []string) error {
		if _, err := api.Namespaces.DeleteNamespace(ctx, &v1.DeleteNamespaceRequest{Namespace: args[0]}); err != nil {
			return err
		}
		return a.done("Deleted namespace %s.", args[0])
	})
	return group("namespace", "Manage namespaces, the boundary of access and quota", a.createNamespace(), list, a.setQuota(), a.setLabels(), remove)
}

func (a *app) createNamespace() *cobra.Command {
	var size string
	var pairs []string
	command := a.command("create NS", "Create a namespace", func(ctx context.Context, api *client.Client, args []string) error {
		quota, err := parseQuota(size)
		if err != nil {
			return fmt.Errorf("--quota: %w", err)
		}
		labels, err := parseLabels(pairs)
		if err != nil {
			return err
		}
		created, err := api.Namespaces.CreateNamespace(ctx, &v1.CreateNamespaceRequest{Namespace: args[0], QuotaBytes: quota, Labels: labels})
		if err != nil {
			return err
		}
		return printOne(a, viewNamespace(created.GetNamespace()))
	})
	command.Flags().StringVar(&size, "quota", "none", "the most that it may store, a `size` such as 10GiB")
	command.Flags().StringArrayVar(&pairs, "label", nil, "a `KEY=VALUE` for usage reports; repeat it for more")
	return command
}

func (a *app) setLabels() *cobra.Command {
	return a.command("label NS KEY=VALUE...", "Set labels for usage reports, or remove one with KEY=", func(ctx context.Context, api *client.Client, args []string) error {
		labels, err := parseLabels(args[1:])
		if err != nil {
			return err
		}
		updated, err := api.Namespaces.SetLabels(ctx, &v1.SetLabelsRequest{Namespace: args[0], Labels: labels})
		if err != nil {
			return err
		}
		return printOne(a, viewNamespace(updated.GetNamespace()))
	})
}

func (a *app) setQuota() *cobra.Command {
	return a.command("set-quota NS SIZE", `Change a quota, or remove it with "none"`, func(ctx context.Context, api *client.Client, args []string) error {
		quota, err := parseQuota(args[1])
		if err != nil {
			return err
		}
		updated, err := api.Namespaces.SetQuota(ctx, &v1.SetQuotaRequest{Namespace: args[0], QuotaBytes: quota})
		if err != nil {
			return err
		}
		return printOne(a, viewNamespace(updated.GetNamespace()))
	})
}
