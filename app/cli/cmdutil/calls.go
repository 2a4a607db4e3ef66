package cmdutil

import (
	"context"
	"iter"

	"github.com/stowage-registry/stowage/client"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

// First converts up to limit items, or all if it is zero.
func First[Item, View any](items iter.Seq2[Item, error], limit int, convert func(Item) View) (views []View, err error) {
	views = []View{}
	for item, err := range items {
		if err != nil {
			return nil, err
		}
		if views = append(views, convert(item)); len(views) == limit {
			break
		}
	}
	return views, nil
}

// UntilCurrent repeats a read, edit and write while another change gets in between.
func UntilCurrent(edit func() error) (err error) {
	const attempts = 10
	for range attempts {
		if err = edit(); !client.HasReason(err, v1.ErrorReason_ERROR_REASON_CONCURRENT_CHANGE) {
			break
		}
	}
	return err
}

// ListRepositories takes an empty namespace for all.
func ListRepositories(ctx context.Context, api *client.Client, namespace string) ([]*v1.Repository, error) {
	list := &v1.ListRepositoriesRequest{Namespace: namespace}
	return client.Collect(client.All(ctx, api.Repositories.ListRepositories, list, (*v1.ListRepositoriesResponse).GetRepositories))
}

// ListNamespaces returns those that the caller can see.
func ListNamespaces(ctx context.Context, api *client.Client) ([]*v1.Namespace, error) {
	return client.Collect(client.All(ctx, api.Namespaces.ListNamespaces, &v1.ListNamespacesRequest{}, (*v1.ListNamespacesResponse).GetNamespaces))
}
