package rpc

import (
	"context"

	"github.com/stowage-registry/stowage/backend/names"
	"github.com/stowage-registry/stowage/backend/rpc/convert"
	"github.com/stowage-registry/stowage/backend/rpc/paging"
	"github.com/stowage-registry/stowage/backend/search"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

type searchService struct{ *Parts }

func (s searchService) SearchPackages(ctx context.Context, request *v1.SearchPackagesRequest) (_ *v1.SearchPackagesResponse, err error) {
	wanted := search.Request{Query: request.GetQuery(), Format: request.GetFormat(), ReadableScopes: callOf(ctx).principal.ReadableScopes()}
	if request.GetScope() != "" {
		if wanted.Scope, err = names.ParseScope(request.GetScope()); err != nil {
			return nil, err
		}
	}
	page, next, err := paging.List(request, func(after string, limit int32) ([]search.Result, error) {
		cursor, ok := search.ParseCursor(after)
		if !ok {
			return nil, paging.ErrToken
		}
		return s.Search.Search(ctx, wanted, cursor, limit)
	}, func(result search.Result) string { return result.Cursor.String() }, searchResultProto)
	return &v1.SearchPackagesResponse{Results: page, NextPageToken: next}, err
}

func searchResultProto(result search.Result) *v1.SearchResult {
	message := &v1.SearchResult{
		Repository: result.Repository.Name.String(), Format: result.Repository.Format, Package: convert.PackageSummary(result.Summary),
	}
	if result.Named != nil {
		message.NamedVersion = convert.Version(*result.Named)
	}
	return message
}
