package server_test

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"
	"connectrpc.com/grpchealth"
	"connectrpc.com/grpcreflect/v2"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/stowage-registry/stowage/client"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	. "github.com/stowage-registry/stowage/internal/testenv"
)

func TestMain(m *testing.M) { Main(m) }

const jar = "/maven/main/maven/g/a/1/a-1.jar"

func TestTheAPISpeaksEveryProtocol(t *testing.T) {
	t.Parallel()
	r := Start(t, Options{})
	h2c := &http.Transport{Protocols: &http.Protocols{}}
	h2c.Protocols.SetUnencryptedHTTP2(true)
	httpClient := &http.Client{Transport: h2c}
	for name, option := range map[string]connecthttp.Option{
		"grpc": connecthttp.WithGRPC(), "grpc-web": connecthttp.WithGRPCWeb(), "json": connecthttp.WithProtoJSON(), "get": connecthttp.WithHTTPGet(),
	} {
		api := client.New(connecthttp.NewTransport(httpClient, r.URL, option), client.WithToken(AdminToken))
		content := Bytes(name, 100_000)
		header := &v1.BeginUploadRequest{Repository: "main/npm", Source: v1.AdmissionSource_ADMISSION_SOURCE_API_UPLOAD}
		sealed := Must(api.Put(t.Context(), header, bytes.NewReader(content), nil))(t)
		Equal(t, name+" digest", "sha256:"+sealed.GetChecksums().GetSha256(), Digest(content))
		_, err := api.Catalog.GetPackage(t.Context(), &v1.GetPackageRequest{Repository: "main/npm", Package: "none"})
		Equal(t, name+" detail", client.ErrorInfo(err).GetReason(), v1.ErrorReason_ERROR_REASON_NOT_FOUND)
	}

	reflection := grpcreflect.NewClient(connect.NewClient(connecthttp.NewTransport(httpClient, r.URL, connecthttp.WithGRPC()))).NewStream(t.Context())
	defer reflection.Close()
	if services := Must(reflection.ListServices())(t); !slices.Contains(services, "stowage.v1.CatalogService") {
		t.Errorf("reflection lists %v", services)
	}
	Must(reflection.FileContainingSymbol("grpc.health.v1.Health"))(t)
	Equal(t, "health", Must(grpchealth.NewClient(httpClient, r.URL).Check(t.Context(), &grpchealth.CheckRequest{}))(t).Status, grpchealth.StatusServing)
	r.Do(t, "POST", "/stowage.v1.AuthService/WhoAmI", []byte("{"), "Content-Type: application/json").Want(400, "invalid_argument")
}

func TestEveryRequestAndCallHasASpanInTheCallersTrace(t *testing.T) {
	t.Parallel()
	for _, split := range []bool{false, true} {
		const traceID = "0af7651916cd43dd8448eb211c80319c"
		spans := tracetest.NewSpanRecorder()
		r := Start(t, Options{Split: split, Traces: sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))})
		parent := "Traceparent: 00-" + traceID + "-b7ad6b7169203331-01"
		r.Do(t, "PUT", jar, []byte("content"), parent).Want(201)
		r.Do(t, "GET", "/healthz", nil, parent).Want(200)
		r.Do(t, "GET", "/nowhere", nil, parent).Want(404)
		r.Do(t, "DELETE", "/npm/main/npm/-/user/token/"+AdminToken, nil, parent).Want(200)
		for _, name := range []string{"PUT /maven/", "stowage.v1.UploadService/PutUpload", "GET /healthz", "GET /", "DELETE /npm/"} {
			Eventually(t, "there is the span "+name, func() bool {
				return slices.ContainsFunc(spans.Ended(), func(span sdktrace.ReadOnlySpan) bool {
					return span.Name() == name && span.SpanContext().TraceID().String() == traceID
				})
			})
		}
		for _, span := range spans.Ended() {
			if strings.Contains(fmt.Sprint(span.Attributes()), AdminToken) {
				t.Errorf("the span %s has the token", span.Name())
			}
		}
	}
}

func TestHealthAndMetrics(t *testing.T) {
	t.Parallel()
	EachTransport(t, Options{}, func(t *testing.T, r *Registry) {
		r.Do(t, "GET", "/readyz", nil, Anonymous).Want(200)
		r.Do(t, "GET", "/metrics", nil, Anonymous).Want(401)
		r.Do(t, "GET", "/metrics", nil, As(r.Token(t, "boss", "admin:main", "reader:*"))).Want(403)
		r.Do(t, "GET", "/metrics", nil).Want(200, "http_server_request_duration_seconds_count", `http_route="/readyz"`)
	})
}

func TestShimsWithoutABackendAskForARetry(t *testing.T) {
	t.Parallel()
	gone := httptest.NewServer(nil)
	gone.Close()
	r := Start(t, Options{Settings: Settings{"role": "shims", "backend_url": gone.URL, "log_level": "error"}})
	r.Do(t, "GET", "/healthz", nil).Want(200)
	r.Do(t, "GET", "/readyz", nil).Want(503)
	if reply := r.Do(t, "GET", jar, nil).Want(503, "backend"); reply.Header.Get("Retry-After") == "" {
		t.Error("no Retry-After")
	}
}

func TestASilentBodyIsCut(t *testing.T) {
	t.Parallel()
	EachTransport(t, Options{Settings: Settings{"body_idle_timeout": "200ms"}}, func(t *testing.T, r *Registry) {
		r.DoRaw(t, "PUT", jar, Bytes("half", 20_000), false, "Content-Length: 40000").Want(408, "stalled")
		r.Do(t, "GET", jar, nil).Want(404)
	})
}

// Many clients read nothing until they have sent everything.
func TestARefusedClientThatKeepsSendingSeesTheStatus(t *testing.T) {
	t.Parallel()
	r := Start(t, Options{})
	body := Bytes("refused", 24<<20)
	length, reader := fmt.Sprint("Content-Length: ", len(body)), As(r.Token(t, "reader", "reader:main"))
	r.DoRaw(t, "PUT", "/npm/main/npm/p", body, false, length, reader).Want(403)
	Equal(t, "status line", r.DoRaw(t, "PUT", jar, body, false, length, reader).Status, "403 reader does not have the role publisher on main/maven")
	r.DoRaw(t, "PUT", jar, nil, false, length, As("wrong"), "Expect: 100-continue").Want(401)
}
