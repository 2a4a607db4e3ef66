package server_test

import (
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/stowage-registry/stowage/internal/telemetry"
	. "github.com/stowage-registry/stowage/internal/testenv"
)

type documentedMetric struct {
	kind   string
	labels []string
}

func documentedMetrics(t *testing.T) map[string]documentedMetric {
	page := string(Must(os.ReadFile("../../docs/observability.md"))(t))
	rows := map[string]documentedMetric{}
	for _, row := range regexp.MustCompile("(?m)^\\| `(\\w+)` \\| (counter|gauge|histogram) \\|([^|]*)\\| \\S").FindAllStringSubmatch(page, -1) {
		rows[row[1]] = documentedMetric{row[2], regexp.MustCompile(`\w+`).FindAllString(row[3], -1)}
	}
	return rows
}

// isRuntime is true of what Prometheus's own collectors report, which varies by system.
func isRuntime(name string) bool {
	return strings.HasPrefix(name, "go_") || strings.HasPrefix(name, "process_")
}

// It looks at the instruments as they are created, since a scrape shows only those
// that have a value.
func TestTheDocsListExactlyTheMetrics(t *testing.T) {
	t.Parallel()
	var created sync.Map
	watch := func(instrument sdkmetric.Instrument) (sdkmetric.Stream, bool) {
		created.Store(instrument.Name, instrument)
		return sdkmetric.Stream{}, false
	}
	Start(t, Options{
		Split: true, Settings: Settings{"redis_url": Redis(t).URL},
		Metrics: sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewManualReader()), sdkmetric.WithView(watch)),
	})

	// The real exporter says what it calls each.
	providers, stop, err := telemetry.Start(t.Context(), "test", "all")
	Check(t, err)
	defer func() { Check(t, stop(t.Context())) }()
	for _, instrument := range created.Range {
		recordOnce(t, providers.Metrics.Meter("test"), instrument.(sdkmetric.Instrument))
	}
	scraped := httptest.NewRecorder()
	providers.Scrape.ServeHTTP(scraped, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil))

	inCode, inDocs := map[string]string{}, map[string]string{}
	for _, family := range regexp.MustCompile(`(?m)^# TYPE (\w+) (\w+)`).FindAllStringSubmatch(scraped.Body.String(), -1) {
		if !isRuntime(family[1]) {
			inCode[family[1]] = family[2]
		}
	}
	for name, row := range documentedMetrics(t) {
		inDocs[name] = row.kind
	}
	Equal(t, "the table in docs/observability.md", inDocs, inCode)
}

func recordOnce(t *testing.T, meter metric.Meter, like sdkmetric.Instrument) {
	name, unit := like.Name, metric.WithUnit(like.Unit)
	switch like.Kind {
	case sdkmetric.InstrumentKindCounter, sdkmetric.InstrumentKindObservableCounter:
		Must(meter.Int64Counter(name, unit))(t).Add(t.Context(), 1)
	case sdkmetric.InstrumentKindHistogram:
		Must(meter.Int64Histogram(name, unit))(t).Record(t.Context(), 1)
	default:
		Must(meter.Int64Gauge(name, unit))(t).Record(t.Context(), 1)
	}
}

func TestTheDocsListTheLabelsOfAScrape(t *testing.T) {
	t.Parallel()
	r := Start(t, Options{Split: true})
	r.Do(t, "PUT", jar, Bytes("jar", 20_000)).Want(201)
	r.Do(t, "GET", jar+".absent", nil).Want(404)
	backend := &Registry{URL: r.BackendURL}
	Eventually(t, "a job has run", func() bool {
		return strings.Contains(string(backend.Do(t, "GET", "/metrics", nil).Body), "river_work_count")
	})
	scrape := string(r.Do(t, "GET", "/metrics", nil).Want(200, "rpc_client").Body) + string(backend.Do(t, "GET", "/metrics", nil).Want(200, "rpc_server").Body)

	documented, unlisted := documentedMetrics(t), map[string]bool{}
	label := regexp.MustCompile(`(\w+)="(?:[^"\\]|\\.)*"`)
	for _, series := range regexp.MustCompile(`(?m)^(\w+)\{(.*)\} `).FindAllStringSubmatch(scrape, -1) {
		name := series[1]
		if _, found := documented[name]; !found {
			name = name[:strings.LastIndexByte(name, '_')] // A part of a histogram.
		}
		for _, match := range label.FindAllStringSubmatch(series[2], -1) {
			if !isRuntime(series[1]) && match[1] != "le" && !slices.Contains(documented[name].labels, match[1]) {
				unlisted[name+" "+match[1]] = true
			}
		}
	}
	Equal(t, "labels that docs/observability.md lacks", slices.Sorted(maps.Keys(unlisted)), nil)
}
