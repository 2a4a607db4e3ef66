// Package rpc serves the API. An interceptor authorizes every call by the table
// in rules.go; a handler then parses, calls one package, and converts the result.
package rpc

import (
	"log/slog"

	"connectrpc.com/connect/v2"
	"connectrpc.com/grpcreflect/v2"
	"github.com/jonboulle/clockwork"

	"github.com/stowage-registry/stowage/backend/accounting"
	"github.com/stowage-registry/stowage/backend/admission"
	"github.com/stowage-registry/stowage/backend/admission/records"
	"github.com/stowage-registry/stowage/backend/advisories"
	"github.com/stowage-registry/stowage/backend/auth"
	"github.com/stowage-registry/stowage/backend/catalog"
	"github.com/stowage-registry/stowage/backend/changes"
	"github.com/stowage-registry/stowage/backend/download"
	"github.com/stowage-registry/stowage/backend/events"
	"github.com/stowage-registry/stowage/backend/events/downloads"
	"github.com/stowage-registry/stowage/backend/events/webhooks"
	"github.com/stowage-registry/stowage/backend/findings"
	"github.com/stowage-registry/stowage/backend/lifecycle"
	"github.com/stowage-registry/stowage/backend/policy"
	"github.com/stowage-registry/stowage/backend/promotion"
	"github.com/stowage-registry/stowage/backend/remote"
	"github.com/stowage-registry/stowage/backend/repository"
	"github.com/stowage-registry/stowage/backend/rpc/rpcerror"
	"github.com/stowage-registry/stowage/backend/search"
	"github.com/stowage-registry/stowage/backend/upload"
	"github.com/stowage-registry/stowage/gen/stowage/v1/stowagev1connect"
	"github.com/stowage-registry/stowage/internal/disk"
	"github.com/stowage-registry/stowage/internal/ecosystem"
	"github.com/stowage-registry/stowage/internal/fair"
)

// Parts are what the services call.
type Parts struct {
	Events       *events.Log
	Webhooks     *webhooks.Service
	DownloadLog  *downloads.Log
	Ecosystems   []*ecosystem.Ecosystem
	Changes      *changes.Feed
	Auth         *auth.Directory
	Repositories *repository.Service
	Catalog      *catalog.Catalog
	Policy       *policy.Service
	Search       *search.Service
	Advisories   *advisories.Service
	Findings     *findings.Service
	Promotions   *promotion.Service
	Ledger       *accounting.Ledger
	Lifecycle    *lifecycle.Service
	Uploads      *upload.Service
	Downloads    *download.Service
	Remotes      *remote.Service
	Gate         *admission.Gate
	Pools        *fair.Set
	Reads        *fair.Reads
	Profiles     *records.Profiles
	AdmissionLog *records.Log
	Log          *slog.Logger
	Clock        clockwork.Clock
	// Disk is nil unless the database is on this machine.
	Disk *disk.Guard
	// ShimKey is never empty.
	ShimKey string
}

// NewServer registers every service, and reflection. The outer interceptors run
// first.
func NewServer(parts Parts, outer ...connect.ServerInterceptor) *connect.Server {
	server := connect.NewServer(append(outer, rpcerror.Interceptor(parts.Log), authorize(parts))...)
	stowagev1connect.RegisterNamespaceServiceHandler(server, namespaceService{&parts})
	stowagev1connect.RegisterRepositoryServiceHandler(server, repositoryService{&parts})
	stowagev1connect.RegisterUploadServiceHandler(server, uploadService{&parts})
	stowagev1connect.RegisterBlobServiceHandler(server, blobService{&parts})
	stowagev1connect.RegisterCatalogServiceHandler(server, catalogService{&parts})
	stowagev1connect.RegisterUsageServiceHandler(server, usageService{&parts})
	stowagev1connect.RegisterLifecycleServiceHandler(server, lifecycleService{&parts})
	stowagev1connect.RegisterRemoteServiceHandler(server, remoteService{&parts})
	stowagev1connect.RegisterAuthServiceHandler(server, authService{&parts})
	stowagev1connect.RegisterAdmissionServiceHandler(server, admissionService{&parts})
	stowagev1connect.RegisterAuditServiceHandler(server, auditService{&parts})
	stowagev1connect.RegisterEventServiceHandler(server, eventService{&parts})
	stowagev1connect.RegisterWebhookServiceHandler(server, webhookService{&parts})
	stowagev1connect.RegisterSignInServiceHandler(server, signInService{&parts})
	stowagev1connect.RegisterTrustServiceHandler(server, trustService{&parts})
	stowagev1connect.RegisterAdvisoryServiceHandler(server, advisoryService{&parts})
	stowagev1connect.RegisterPolicyServiceHandler(server, policyService{&parts})
	stowagev1connect.RegisterExportServiceHandler(server, exportService{&parts})
	stowagev1connect.RegisterSettingsServiceHandler(server, settingsService{&parts})
	stowagev1connect.RegisterSearchServiceHandler(server, searchService{&parts})
	grpcreflect.Register(server)
	return server
}
