package server_test

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jonboulle/clockwork"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	. "github.com/stowage-registry/stowage/internal/testenv"
)

// tripCounter sends requests, and counts from their traces how often each waits for PostgreSQL.
type tripCounter struct {
	*Registry
	t      *testing.T
	spans  *tracetest.SpanRecorder
	traces int
}

func (c *tripCounter) want(what string, trips int, method, path string, body []byte) Reply {
	c.t.Helper()
	c.traces++
	id := fmt.Sprintf("%032x", c.traces)
	reply := c.Do(c.t, method, path, body, "Traceparent: 00-"+id+"-b7ad6b7169203331-01")
	if reply.StatusCode >= 300 {
		c.t.Fatalf("%s: got %s: %s", what, reply.Status, reply.Body)
	}
	statements := map[trace.SpanID]sdktrace.ReadOnlySpan{}
	for _, span := range c.spans.Ended() {
		if span.SpanContext().TraceID().String() == id && strings.HasSuffix(span.InstrumentationScope().Name, "otelpgx") {
			statements[span.SpanContext().SpanID()] = span
		}
	}
	var names []string
	for _, span := range statements {
		// A connection opens, and prepares a statement, only once.
		if _, inBatch := statements[span.Parent().SpanID()]; !inBatch && span.Name() != "connect" && !strings.Contains(span.Name(), "SET") {
			names = append(names, span.Name())
		}
	}
	if len(names) != trips {
		c.t.Errorf("%s takes %d round trips, want %d: %q", what, len(names), trips, slices.Sorted(slices.Values(names)))
	}
	return reply
}

// wantCalls checks the calls on the backend of the last request.
func (c *tripCounter) wantCalls(what string, calls ...string) {
	c.t.Helper()
	var got []string
	for _, span := range c.spans.Ended() {
		_, method, _ := strings.Cut(span.Name(), "/")
		// A shim asks once a second whether reads are limited.
		if span.SpanContext().TraceID().String() == fmt.Sprintf("%032x", c.traces) && strings.HasPrefix(span.Name(), "stowage.v1.") && method != "AdmitRead" {
			got = append(got, method)
		}
	}
	Equal(c.t, "the calls for "+what, got, calls)
}

func newTripCounter(t *testing.T) *tripCounter {
	c := &tripCounter{t: t, spans: tracetest.NewSpanRecorder()}
	c.Registry = Start(t, Options{
		Clock: clockwork.NewFakeClockAt(time.Now()), Traces: sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(c.spans)),
		Settings: Settings{"database_pool_size": "1"},
	})
	return c
}

// The check for changes is left out, since all calls at one time share it.
func TestSQLRoundTrips(t *testing.T) {
	t.Parallel()
	c := newTripCounter(t)
	for _, path := range []string{"/npm/main/npm/none", jar, "/v2/main/oci/none/tags/list"} {
		c.Do(t, "GET", path, nil).Want(404)
	}
	layer := Bytes("layer", 64<<10)
	publish := func(version string) []byte {
		return fmt.Appendf(nil, `{"name":"p","dist-tags":{"latest":%q},"versions":{%[1]q:{}},"_attachments":{"a.tgz":{"data":%q}}}`,
			version, base64.StdEncoding.EncodeToString(Bytes(version, 64<<10)))
	}
	manifest := fmt.Appendf(nil, `{"schemaVersion":2,"config":{"mediaType":"a/b","digest":%q,"size":%d},"layers":[]}`, Digest(layer), len(layer))

	c.want("the first npm publish", 3, "PUT", packument, publish("1.0.0"))
	c.want("a later npm publish", 3, "PUT", packument, publish("1.0.1"))
	c.want("a jar", 3, "PUT", jar, Bytes("jar", 64<<10))
	c.want("a POM", 2, "PUT", strings.TrimSuffix(jar, "jar")+"pom", []byte("<project><name>Lib</name></project>"))
	session := c.want("opening a session", 1, "POST", "/v2/main/oci/app/blobs/uploads/", nil).Header.Get("Location")
	c.want("a layer", 3, "PUT", session+"?digest="+Digest(layer), layer)
	c.want("a manifest", 5, "PUT", "/v2/main/oci/app/manifests/v1", manifest)

	for _, path := range []string{packument + "/-/p-1.0.0.tgz", jar, "/v2/main/oci/app/manifests/v1", "/v2/main/oci/app/blobs/" + Digest(layer)} {
		c.want("the first read of "+path, 1, "GET", path, nil)
		c.want("the next", 0, "GET", path, nil)
	}
	c.want("rendering a packument", 7, "GET", packument, nil)
	c.want("the next", 0, "GET", packument, nil)

	for name, format := range map[string]v1.Format{"npm": v1.Format_FORMAT_NPM, "maven": v1.Format_FORMAT_MAVEN, "oci": v1.Format_FORMAT_OCI} {
		Must(c.Admin.Repositories.UpdateRepository(t.Context(), &v1.UpdateRepositoryRequest{Repository: "main/" + name, Public: new(true)}))(t)
		c.CreateRepository(t, &v1.CreateRepositoryRequest{Repository: "main/own-" + name, Format: format})
		c.CreateRemote(t, "main/cache-"+name, format, &v1.RemoteSettings{UpstreamUrl: c.URL + "/" + strings.Replace(name, "oci", "v2", 1) + "/main/" + name})
		c.CreateVirtual(t, "main/all-"+name, format, &v1.Member{Repository: "main/own-" + name, TakesPublishes: true}, &v1.Member{Repository: "main/cache-" + name})
	}
	for path, calls := range map[string][]string{
		packument: {"ResolveSources"}, packument + "/-/p-1.0.0.tgz": {"ResolveSources", "OpenFile"}, jar: {"ResolveSources", "OpenFile"},
		"/v2/main/oci/app/manifests/v1":                  {"ResolveSources", "OpenFile"},
		"/v2/main/oci/app/manifests/" + Digest(manifest): {"ResolveSources", "OpenFile"},
		"/v2/main/oci/app/blobs/" + Digest(layer):        {"ResolveSources", "OpenFile"},
	} {
		path = strings.Replace(path, "/main/", "/main/all-", 1)
		for range 2 {
			c.Do(t, "GET", path, nil).Want(200)
		}
		c.want("a cached read of "+path, 0, "GET", path, nil)
		c.wantCalls(path, calls...)
	}
}
