package testenv

import (
	"cmp"
	"context"
	"maps"
	"strings"
	"testing"

	"github.com/jonboulle/clockwork"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/stowage-registry/stowage/app/config"
	"github.com/stowage-registry/stowage/app/server"
	"github.com/stowage-registry/stowage/backend"
	"github.com/stowage-registry/stowage/backend/egress"
	"github.com/stowage-registry/stowage/client"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/internal/telemetry"
)

// The admin's token and the shim key of every Registry.
const (
	AdminToken = "admin-token-for-tests-0123456789abcdef"
	ShimKey    = "shim-key-for-tests-0123456789abcdef"
)

// Settings are configuration values by key.
type Settings map[string]string

// Options shape a Registry. The zero value is one in-process server.
type Options struct {
	Settings Settings
	// Split puts the shims apart from the backend, with a socket between them.
	Split bool
	// Binary runs the real program instead of servers within the test.
	Binary bool
	// Env has more variables for the server's settings and the real program, as "NAME=value".
	Env []string
	// Clock, Traces and Metrics apply only within the test's process.
	Clock   clockwork.Clock
	Traces  trace.TracerProvider
	Metrics metric.MeterProvider
	// Network does too. Upstreams on loopback are allowed unless the settings say otherwise.
	Network egress.Network
}

// Registry is a running installation with the default repositories.
type Registry struct {
	// URL serves the package protocols, and BackendURL the API.
	URL, BackendURL string
	// Admin calls the API, over the transport that the shims use if it can.
	Admin *client.Client
	// Settings has the database_url and data_dir that were chosen.
	Settings Settings
	// Backend is set without Options.Binary, and Process with it.
	Backend *backend.Backend
	Process *Process

	options Options
}

// EachTransport runs a test with the shims in the backend's process, and apart.
func EachTransport(t *testing.T, options Options, test func(*testing.T, *Registry)) {
	t.Helper()
	for name, split := range map[string]bool{"in-process": false, "socket": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			options := options
			options.Split = split
			test(t, Start(t, options))
		})
	}
}

// Start runs a registry until the test ends. Passing another's Settings makes it
// a second replica.
func Start(tb testing.TB, options Options) *Registry {
	tb.Helper()
	r := &Registry{options: options, Settings: Settings{
		"listen": "127.0.0.1:0", "admin_token": AdminToken, "log_level": "warn",
		"shim_key": ShimKey, "upstream_allowed_networks": "127.0.0.0/8", "upstream_check_interval": "1h",
	}}
	maps.Copy(r.Settings, options.Settings)
	if r.Settings["data_dir"] == "" {
		r.Settings["data_dir"] = tb.TempDir()
	}
	if r.Settings["database_url"] == "" && r.Settings["role"] != "shims" {
		r.Settings["database_url"] = DatabaseURL(tb)
		tb.Cleanup(func() { CheckBooks(tb, r.DatabaseURL()) })
	}

	r.BackendURL = r.run(tb, r.Settings)
	r.URL = r.BackendURL
	if options.Split {
		front := maps.Clone(r.Settings)
		front["role"], front["backend_url"] = "shims", r.BackendURL
		delete(front, "database_url")
		r.URL = r.run(tb, front)
	}
	r.Admin = r.Client(tb, AdminToken)
	return r
}

func (r *Registry) run(tb testing.TB, settings Settings) (url string) {
	tb.Helper()
	if r.options.Binary {
		process := Serve(tb, settings, r.options.Env...)
		r.Process = cmp.Or(r.Process, process)
		return process.URL
	}
	running := Must(r.options.start(tb, settings))(tb)
	r.Backend = cmp.Or(r.Backend, running.Backend)
	return running.URL
}

// TryStart runs one process's parts with no more than these settings. The clock may be nil.
func TryStart(tb testing.TB, settings Settings, clock clockwork.Clock) (*server.Server, error) {
	all := Settings{"listen": "127.0.0.1:0", "log_level": "warn"}
	maps.Copy(all, settings)
	return Options{Clock: clock}.start(tb, all)
}

func (o Options) start(tb testing.TB, settings Settings) (*server.Server, error) {
	loaded, err := config.Load(config.Sources{Flags: settings, Getenv: func(name string) string {
		for _, variable := range o.Env {
			if value, ok := strings.CutPrefix(variable, name+"="); ok {
				return value
			}
		}
		return ""
	}})
	if err != nil {
		return nil, err
	}
	providers, stopTelemetry, err := telemetry.Start(tb.Context(), "test", string(loaded.Role))
	if err != nil {
		return nil, err
	}
	tb.Cleanup(func() { Check(tb, stopTelemetry(context.Background())) })
	providers.Traces, providers.Metrics = cmp.Or(o.Traces, providers.Traces), cmp.Or(o.Metrics, providers.Metrics)
	running, err := server.Start(tb.Context(), loaded, server.Environment{
		Log:   telemetry.NewLogger(tb.Output(), loaded.LogLevel, false),
		Clock: cmp.Or(o.Clock, clockwork.NewRealClock()), Telemetry: providers, Network: o.Network,
	})
	if err == nil {
		// A cancelled context cuts off idle connections, and whatever a test left hanging.
		tb.Cleanup(func() { Check(tb, running.Stop(tb.Context())) })
	}
	return running, err
}

// DatabaseURL is for looking behind the API.
func (r *Registry) DatabaseURL() string { return r.Settings["database_url"] }

// Host is the shims' address, as an image name starts.
func (r *Registry) Host() string { return strings.TrimPrefix(r.URL, "http://") }

// Client calls the API with a token, which may be empty.
func (r *Registry) Client(tb testing.TB, token string) *client.Client {
	tb.Helper()
	if r.Backend != nil && !r.options.Split {
		return client.New(r.Backend.InProcess(), client.WithToken(token))
	}
	return Must(client.Dial(r.BackendURL, client.WithToken(token)))(tb)
}

// Token creates a token, with grants such as "publisher:main/npm".
func (r *Registry) Token(tb testing.TB, principal string, grants ...string) string {
	tb.Helper()
	request := &v1.CreateTokenRequest{Principal: principal}
	for _, grant := range grants {
		role, scope, _ := strings.Cut(grant, ":")
		request.Grants = append(request.Grants, &v1.Grant{Role: v1.Role(v1.Role_value["ROLE_"+strings.ToUpper(role)]), Scope: scope})
	}
	return Must(r.Admin.Auth.CreateToken(tb.Context(), request))(tb).GetSecret()
}

// CreateRepository creates a repository, and its namespace if that is new.
func (r *Registry) CreateRepository(tb testing.TB, request *v1.CreateRepositoryRequest) {
	tb.Helper()
	namespace, _, _ := strings.Cut(request.GetRepository(), "/")
	_, err := r.Admin.Namespaces.CreateNamespace(tb.Context(), &v1.CreateNamespaceRequest{Namespace: namespace})
	if !client.HasReason(err, v1.ErrorReason_ERROR_REASON_ALREADY_EXISTS) {
		Check(tb, err)
	}
	Must(r.Admin.Repositories.CreateRepository(tb.Context(), request))(tb)
}

// Stored returns a repository's artifacts_count and size_bytes.
func (r *Registry) Stored(tb testing.TB, repository string) [2]int64 {
	tb.Helper()
	usage := Must(r.Admin.Usage.GetRepositoryUsage(tb.Context(), &v1.GetRepositoryUsageRequest{Repository: repository}))(tb)
	return [2]int64{usage.GetArtifactsCount(), usage.GetSizeBytes()}
}

// StoreUncheckedBlock stores a block as release 0.1 did, whatever its text.
func (r *Registry) StoreUncheckedBlock(tb testing.TB, repository string, block *v1.Block) {
	tb.Helper()
	stored := Column[string](tb, r.DatabaseURL(), `
		INSERT INTO blocks (namespace_id, repository_id, format, package, versions, reason)
		SELECT n.id, r.id, r.format, $2, $3, $4 FROM repositories r JOIN namespaces n ON n.id = r.namespace_id
		WHERE n.name || '/' || r.name = $1 RETURNING package`, repository, block.GetPackage(), block.GetVersions(), block.GetReason())
	Equal(tb, "blocks stored", len(stored), 1)
}
