package server

import (
	"errors"
	"io"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/noop"
	"go.opentelemetry.io/otel/propagation"

	"github.com/stowage-registry/stowage/internal/telemetry"
)

// requestMetrics are OpenTelemetry's usual ones. otelhttp builds and sorts their
// labels anew for each request.
type requestMetrics struct {
	duration                  metric.Float64Histogram
	requestSize, responseSize metric.Int64Histogram

	mu     sync.RWMutex
	labels map[requestKind][]metric.RecordOption
}

// requestKind has only what a client cannot vary without bound.
type requestKind struct {
	route, method, scheme string
	major, minor, status  int
}

func newRequestMetrics(provider metric.MeterProvider) (*requestMetrics, error) {
	meter := provider.Meter("stowage/server")
	duration, err := meter.Float64Histogram("http.server.request.duration", metric.WithUnit("s"), metric.WithDescription("Time to answer a request."),
		metric.WithExplicitBucketBoundaries(0.001, 0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10))
	sizes := func(name, help string) metric.Int64Histogram {
		made, failure := meter.Int64Histogram(name, metric.WithUnit("By"), metric.WithDescription(help),
			metric.WithExplicitBucketBoundaries(0, 1<<10, 16<<10, 256<<10, 4<<20, 64<<20, 1<<30))
		err = errors.Join(err, failure)
		return made
	}
	m := &requestMetrics{
		duration: duration, labels: map[requestKind][]metric.RecordOption{},
		requestSize:  sizes("http.server.request.body.size", "Bytes read from a request."),
		responseSize: sizes("http.server.response.body.size", "Bytes of a reply."),
	}
	return m, err
}

func (m *requestMetrics) labelsOf(kind requestKind) []metric.RecordOption {
	m.mu.RLock()
	labels := m.labels[kind]
	m.mu.RUnlock()
	if labels != nil {
		return labels
	}
	version := strconv.Itoa(kind.major)
	if kind.major == 1 {
		version += "." + strconv.Itoa(kind.minor)
	}
	labels = []metric.RecordOption{metric.WithAttributeSet(attribute.NewSet(
		attribute.String("http.route", kind.route), attribute.String("http.request.method", kind.method),
		attribute.Int("http.response.status_code", kind.status), attribute.String("url.scheme", kind.scheme),
		attribute.String("network.protocol.name", "http"), attribute.String("network.protocol.version", version),
	))}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.labels[kind] = labels
	return labels
}

func knownMethod(method string) string {
	switch method {
	case http.MethodGet, http.MethodHead, http.MethodPut, http.MethodPost, http.MethodPatch, http.MethodDelete, http.MethodOptions:
		return method
	}
	return "_OTHER"
}

// observed gives a route's requests their metrics, and a span if traces are on.
func (s *Server) observed(route string, next http.Handler) http.Handler {
	measured := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		began, counted := time.Now(), &exchange{ResponseWriter: w, body: countedBody{ReadCloser: r.Body}}
		if r.ContentLength != 0 {
			r.Body = &counted.body
		}
		defer func() {
			labels := s.requests.labelsOf(requestKind{route, knownMethod(r.Method), r.URL.Scheme, r.ProtoMajor, r.ProtoMinor, max(counted.status, http.StatusOK)})
			s.requests.duration.Record(r.Context(), time.Since(began).Seconds(), labels...)
			s.requests.requestSize.Record(r.Context(), counted.body.read.Load(), labels...)
			s.requests.responseSize.Record(r.Context(), counted.written, labels...)
		}()
		next.ServeHTTP(counted, r)
	})
	if s.Telemetry.Tracing() {
		return otelhttp.NewHandler(measured, route,
			otelhttp.WithTracerProvider(s.Telemetry.Traces), otelhttp.WithMeterProvider(noop.NewMeterProvider()),
			otelhttp.WithPropagators(telemetry.Propagator),
			otelhttp.WithSpanNameFormatter(func(_ string, r *http.Request) string { return r.Method + " " + route }))
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// The caller's trace still names the request in the log.
		if r.Header["Traceparent"] != nil {
			r = r.WithContext(telemetry.Propagator.Extract(r.Context(), propagation.HeaderCarrier(r.Header)))
		}
		measured(w, r)
	})
}

// exchange counts what passes in both directions.
type exchange struct {
	http.ResponseWriter
	body    countedBody
	status  int
	written int64
}

func (e *exchange) WriteHeader(status int) {
	e.status = status
	e.ResponseWriter.WriteHeader(status)
}

func (e *exchange) Write(p []byte) (int, error) {
	n, err := e.ResponseWriter.Write(p)
	e.written += int64(n)
	return n, err
}

// ReadFrom keeps sendfile within reach of a download.
func (e *exchange) ReadFrom(source io.Reader) (int64, error) {
	n, err := io.Copy(e.ResponseWriter, source)
	e.written += n
	return n, err
}

func (e *exchange) Flush() { _ = http.NewResponseController(e.ResponseWriter).Flush() }

func (e *exchange) Unwrap() http.ResponseWriter { return e.ResponseWriter }

type countedBody struct {
	io.ReadCloser
	read atomic.Int64
}

func (b *countedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.read.Add(int64(n))
	return n, err
}
