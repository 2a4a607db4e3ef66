package client

import (
	"context"
	"iter"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

const fullPage = 1000

// AllNamespaces yields the namespaces that the caller may see.
func (c *Client) AllNamespaces(ctx context.Context) iter.Seq2[*v1.Namespace, error] {
	return All(ctx, c.Namespaces.ListNamespaces, &v1.ListNamespacesRequest{PageSize: fullPage}, (*v1.ListNamespacesResponse).GetNamespaces)
}

// AllRepositories yields the readable repositories of a namespace, or of all if it is empty.
func (c *Client) AllRepositories(ctx context.Context, namespace string) iter.Seq2[*v1.Repository, error] {
	request := &v1.ListRepositoriesRequest{Namespace: namespace, PageSize: fullPage}
	return All(ctx, c.Repositories.ListRepositories, request, (*v1.ListRepositoriesResponse).GetRepositories)
}

// AllPackages yields a repository's packages by name.
func (c *Client) AllPackages(ctx context.Context, repository string) iter.Seq2[*v1.PackageSummary, error] {
	request := &v1.ListPackagesRequest{Repository: repository, PageSize: fullPage}
	return All(ctx, c.Catalog.ListPackages, request, (*v1.ListPackagesResponse).GetPackages)
}

// AllVersions yields a package's versions, lowest first, without metadata and files.
func (c *Client) AllVersions(ctx context.Context, repository, pkg string) iter.Seq2[*v1.Version, error] {
	request := &v1.ListVersionsRequest{Repository: repository, Package: pkg, PageSize: fullPage}
	return All(ctx, c.Catalog.ListVersions, request, (*v1.ListVersionsResponse).GetVersions)
}

// AllFiles yields the files of a version, or of the whole package if it is empty, oldest first.
func (c *Client) AllFiles(ctx context.Context, repository, pkg, version string) iter.Seq2[*v1.File, error] {
	request := &v1.ListFilesRequest{Repository: repository, Package: pkg, Version: version, PageSize: fullPage}
	return All(ctx, c.Catalog.ListFiles, request, (*v1.ListFilesResponse).GetFiles)
}

// AllTags yields a package's tags by name.
func (c *Client) AllTags(ctx context.Context, repository, pkg string) iter.Seq2[*v1.Tag, error] {
	request := &v1.ListTagsRequest{Repository: repository, Package: pkg, PageSize: fullPage}
	return All(ctx, c.Catalog.ListTags, request, (*v1.ListTagsResponse).GetTags)
}

// AllBlocks yields the blocks of a scope, of those above it and of those within it.
func (c *Client) AllBlocks(ctx context.Context, scope string) iter.Seq2[*v1.Block, error] {
	request := &v1.ListBlocksRequest{Repository: scope, PageSize: fullPage}
	return All(ctx, c.Remotes.ListBlocks, request, (*v1.ListBlocksResponse).GetBlocks)
}
