// Package telemetry sets up traces, metrics and logs.
package telemetry

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel/attribute"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/exemplar"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"
	"golang.org/x/sync/errgroup"
)

// Propagator carries a trace between processes, as W3C traceparent.
var Propagator propagation.TextMapPropagator = propagation.TraceContext{}

// Providers are passed to whatever makes spans or metrics. They are not global, so
// tests can run several servers in one process.
type Providers struct {
	Traces  trace.TracerProvider
	Metrics metric.MeterProvider
	// Scrape serves the metrics in Prometheus's format.
	Scrape http.Handler
}

// Tracing reports whether spans go anywhere.
func (p Providers) Tracing() bool {
	_, off := p.Traces.(noop.TracerProvider)
	return !off
}

// Start exports what the standard OTEL_* variables ask for. Call stop last, to
// send what remains.
func Start(ctx context.Context, version, role string) (providers Providers, stop func(context.Context) error, err error) {
	wanted, err := readExports()
	if err != nil {
		return Providers{}, nil, err
	}
	service, err := describe(ctx, version, role)
	if err != nil {
		return Providers{}, nil, err
	}
	metrics, scrape, err := startMetrics(ctx, service, wanted.metrics, wanted.traces != notExported)
	if err != nil {
		return Providers{}, nil, fmt.Errorf("set up metrics: %w", err)
	}
	providers = Providers{Traces: noop.NewTracerProvider(), Metrics: metrics, Scrape: scrape}
	if wanted.traces == notExported {
		return providers, metrics.Shutdown, nil
	}

	exporter, err := wanted.traces.spanExporter(ctx)
	if err != nil {
		return Providers{}, nil, errors.Join(fmt.Errorf("set up the trace exporter: %w", err), metrics.Shutdown(ctx))
	}
	traces := sdktrace.NewTracerProvider(
		sdktrace.WithBatcher(redactingExporter{exporter}), sdktrace.WithResource(service), sdktrace.WithSampler(requestsOnly{wanted.sampler}))
	providers.Traces = traces
	return providers, func(ctx context.Context) error {
		// Together, so that a collector that is away does not use up the other's time.
		var both errgroup.Group
		both.Go(func() error { return traces.Shutdown(ctx) })
		both.Go(func() error { return metrics.Shutdown(ctx) })
		return both.Wait()
	}, nil
}

func describe(ctx context.Context, version, role string) (*resource.Resource, error) {
	host, _ := os.Hostname()
	service, err := resource.New(ctx, resource.WithAttributes(
		attribute.String("service.name", "stowage"), attribute.String("service.version", version), attribute.String("stowage.role", role),
		// Without it, replicas would push the same series.
		attribute.String("service.instance.id", fmt.Sprint(host, ":", os.Getpid())),
	), resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	return service, nil
}

func startMetrics(ctx context.Context, service *resource.Resource, push protocol, tracing bool) (*sdkmetric.MeterProvider, http.Handler, error) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	reader, err := otelprometheus.New(otelprometheus.WithRegisterer(registry), otelprometheus.WithoutScopeInfo())
	if err != nil {
		return nil, nil, err
	}
	options := []sdkmetric.Option{sdkmetric.WithReader(reader), sdkmetric.WithResource(service)}
	if !tracing {
		options = append(options, sdkmetric.WithExemplarFilter(exemplar.AlwaysOffFilter)) // There is no span to point to.
	}
	if push != notExported {
		exporter, err := push.metricExporter(ctx)
		if err != nil {
			return nil, nil, err
		}
		options = append(options, sdkmetric.WithReader(sdkmetric.NewPeriodicReader(exporter)))
	}
	return sdkmetric.NewMeterProvider(options...), promhttp.HandlerFor(registry, promhttp.HandlerOpts{}), nil
}
