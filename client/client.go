// Package client is the Go SDK for Stowage: the generated service clients behind
// one value, with resumable uploads, verified downloads, iterators and retries.
//
// Start with [Dial], [Client.Upload] and [Client.Open].
package client

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"

	"github.com/stowage-registry/stowage/gen/stowage/v1/stowagev1connect"
	"github.com/stowage-registry/stowage/internal/wire"
)

const (
	maxReplyBytes   = 64 << 20
	idleConnections = 256
)

// Client calls one registry. It is safe for concurrent use.
type Client struct {
	Namespaces   stowagev1connect.NamespaceServiceClient
	Repositories stowagev1connect.RepositoryServiceClient
	Uploads      stowagev1connect.UploadServiceClient
	Blobs        stowagev1connect.BlobServiceClient
	Catalog      stowagev1connect.CatalogServiceClient
	Search       stowagev1connect.SearchServiceClient
	Export       stowagev1connect.ExportServiceClient
	Settings     stowagev1connect.SettingsServiceClient
	Usage        stowagev1connect.UsageServiceClient
	Lifecycle    stowagev1connect.LifecycleServiceClient
	Remotes      stowagev1connect.RemoteServiceClient
	Auth         stowagev1connect.AuthServiceClient
	SignIn       stowagev1connect.SignInServiceClient
	Trust        stowagev1connect.TrustServiceClient
	Admission    stowagev1connect.AdmissionServiceClient
	Audit        stowagev1connect.AuditServiceClient
	Events       stowagev1connect.EventServiceClient
	Webhooks     stowagev1connect.WebhookServiceClient
	Advisories   stowagev1connect.AdvisoryServiceClient
	Policies     stowagev1connect.PolicyServiceClient

	retry Retry
}

// Option changes how a Client calls.
type Option func(*options)

type options struct {
	token        string
	httpClient   *http.Client
	interceptors []connect.ClientInterceptor
	retry        *Retry
	stallTimeout time.Duration
}

// WithToken sends the token with every call.
func WithToken(token string) Option { return func(o *options) { o.token = token } }

// WithHTTPClient makes Dial use this client, for its TLS or proxy settings.
func WithHTTPClient(httpClient *http.Client) Option {
	return func(o *options) { o.httpClient = httpClient }
}

// WithInterceptors adds Connect interceptors, such as otelconnect's.
func WithInterceptors(interceptors ...connect.ClientInterceptor) Option {
	return func(o *options) { o.interceptors = append(o.interceptors, interceptors...) }
}

// Dial returns a Client for the registry at baseURL. It connects on first use.
func Dial(baseURL string, opts ...Option) (*Client, error) {
	parsed, err := url.Parse(baseURL)
	if err != nil || (parsed.Scheme != "http" && parsed.Scheme != "https") || parsed.Host == "" {
		return nil, fmt.Errorf("registry URL %q must look like http://HOST:PORT", baseURL)
	}
	opts = append([]Option{WithStallTimeout(defaultStallTimeout)}, opts...)
	httpClient := resolve(opts).httpClient
	if httpClient == nil {
		httpClient = NewHTTPClient()
	}
	return New(connecthttp.NewTransport(httpClient, strings.TrimRight(baseURL, "/"),
		connecthttp.WithCompressors(), connecthttp.WithReadMaxBytes(maxReplyBytes)), opts...), nil
}

// NewHTTPClient returns what Dial uses by default. It speaks HTTP/1.1: streams on
// one HTTP/2 connection share a window, which uploads that wait for admission
// would fill.
func NewHTTPClient() *http.Client {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.Protocols = &http.Protocols{}
	transport.Protocols.SetHTTP1(true)
	transport.TLSClientConfig = nil // The clone's offers HTTP/2.
	transport.MaxIdleConns, transport.MaxIdleConnsPerHost = idleConnections, idleConnections
	transport.DisableCompression = true
	return &http.Client{Transport: transport}
}

// New returns a Client on any Connect transport.
func New(transport connect.Transport, opts ...Option) *Client {
	o := resolve(opts)
	interceptors := append([]connect.ClientInterceptor{wire.Identify(transport, o.token)}, o.interceptors...)
	if o.stallTimeout > 0 {
		interceptors = append(interceptors, guardStalls(o.stallTimeout))
	}
	var retry Retry
	if o.retry != nil {
		retry = *o.retry
		// It goes first, so that the others see each attempt.
		interceptors = slices.Insert(interceptors, 0, retryCalls(retry))
	}
	shared := connect.NewClient(transport, interceptors...)
	return &Client{
		retry:        retry,
		Namespaces:   stowagev1connect.NewNamespaceServiceClient(shared),
		Repositories: stowagev1connect.NewRepositoryServiceClient(shared),
		Uploads:      stowagev1connect.NewUploadServiceClient(shared),
		Blobs:        stowagev1connect.NewBlobServiceClient(shared),
		Catalog:      stowagev1connect.NewCatalogServiceClient(shared),
		Search:       stowagev1connect.NewSearchServiceClient(shared),
		Export:       stowagev1connect.NewExportServiceClient(shared),
		Settings:     stowagev1connect.NewSettingsServiceClient(shared),
		Usage:        stowagev1connect.NewUsageServiceClient(shared),
		Lifecycle:    stowagev1connect.NewLifecycleServiceClient(shared),
		Remotes:      stowagev1connect.NewRemoteServiceClient(shared),
		Auth:         stowagev1connect.NewAuthServiceClient(shared),
		SignIn:       stowagev1connect.NewSignInServiceClient(shared),
		Trust:        stowagev1connect.NewTrustServiceClient(shared),
		Admission:    stowagev1connect.NewAdmissionServiceClient(shared),
		Audit:        stowagev1connect.NewAuditServiceClient(shared),
		Events:       stowagev1connect.NewEventServiceClient(shared),
		Webhooks:     stowagev1connect.NewWebhookServiceClient(shared),
		Advisories:   stowagev1connect.NewAdvisoryServiceClient(shared),
		Policies:     stowagev1connect.NewPolicyServiceClient(shared),
	}
}

func resolve(opts []Option) options {
	var o options
	for _, apply := range opts {
		apply(&o)
	}
	return o
}
