package rpc

import (
	"context"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/stowage-registry/stowage/backend/db/query"
	"github.com/stowage-registry/stowage/backend/names"
	"github.com/stowage-registry/stowage/backend/repository"
	"github.com/stowage-registry/stowage/backend/rpc/convert"
	"github.com/stowage-registry/stowage/backend/rpc/paging"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

type namespaceService struct{ *Parts }

func (s namespaceService) CreateNamespace(ctx context.Context, request *v1.CreateNamespaceRequest) (*v1.CreateNamespaceResponse, error) {
	name, err := names.ParseNamespace(request.GetNamespace())
	if err != nil {
		return nil, err
	}
	created, err := s.Repositories.CreateNamespace(ctx, repository.NamespaceSpec{Name: name.Namespace, Quota: request.QuotaBytes, Labels: parseLabels(request.GetLabels())})
	return &v1.CreateNamespaceResponse{Namespace: namespaceProto(created)}, err
}

func (s namespaceService) GetNamespace(ctx context.Context, request *v1.GetNamespaceRequest) (*v1.GetNamespaceResponse, error) {
	found, err := s.Repositories.Namespace(ctx, request.GetNamespace())
	return &v1.GetNamespaceResponse{Namespace: namespaceProto(found)}, err
}

func (s namespaceService) ListNamespaces(ctx context.Context, request *v1.ListNamespacesRequest) (*v1.ListNamespacesResponse, error) {
	page, next, err := paging.List(request,
		func(after string, limit int32) ([]query.Namespace, error) {
			return s.Repositories.ListNamespaces(ctx, callOf(ctx).principal.ReadableScopes(), after, limit)
		},
		func(row query.Namespace) string { return row.Name }, namespaceProto)
	return &v1.ListNamespacesResponse{Namespaces: page, NextPageToken: next}, err
}

func (s namespaceService) SetQuota(ctx context.Context, request *v1.SetQuotaRequest) (*v1.SetQuotaResponse, error) {
	name, err := names.ParseNamespace(request.GetNamespace())
	if err != nil {
		return nil, err
	}
	updated, err := s.Repositories.SetQuota(ctx, name.Namespace, request.QuotaBytes)
	return &v1.SetQuotaResponse{Namespace: namespaceProto(updated)}, err
}

func (s namespaceService) SetLabels(ctx context.Context, request *v1.SetLabelsRequest) (*v1.SetLabelsResponse, error) {
	name, err := names.ParseNamespace(request.GetNamespace())
	if err != nil {
		return nil, err
	}
	updated, err := s.Repositories.SetLabels(ctx, name.Namespace, parseLabels(request.GetLabels()))
	return &v1.SetLabelsResponse{Namespace: namespaceProto(updated)}, err
}

func (s namespaceService) DeleteNamespace(ctx context.Context, request *v1.DeleteNamespaceRequest) (*v1.DeleteNamespaceResponse, error) {
	name, err := names.ParseNamespace(request.GetNamespace())
	if err != nil {
		return nil, err
	}
	return &v1.DeleteNamespaceResponse{}, s.Repositories.DeleteNamespace(ctx, name.Namespace)
}

func namespaceProto(row query.Namespace) *v1.Namespace {
	return &v1.Namespace{Name: row.Name, QuotaBytes: row.QuotaBytes, CreateTime: timestamppb.New(row.CreatedAt), Labels: labelsProto(row.Labels)}
}

func parseLabels(given []*v1.Label) []repository.Label {
	return convert.All(given, func(label *v1.Label) repository.Label {
		return repository.Label{Key: label.GetKey(), Value: label.GetValue()}
	})
}

func labelsProto(stored []string) []*v1.Label {
	return convert.All(stored, func(text string) *v1.Label {
		label := repository.LabelOf(text)
		return &v1.Label{Key: label.Key, Value: label.Value}
	})
}
