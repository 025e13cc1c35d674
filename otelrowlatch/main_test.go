package otelrowlatch_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/otelrowlatch"
)

func TestMain(m *testing.M) { testdb.Main(m) }

// secret is in every key and lock name of these tests.
const secret = "s3cret"

var accounts = rowlatch.Table{Name: "accounts", Version: "version"}

// telemetry is an observed handle and what it has reported.
type telemetry struct {
	db     *rowlatch.DB
	spans  *tracetest.SpanRecorder
	reader *sdkmetric.ManualReader
}

func providers() (*telemetry, *sdktrace.TracerProvider, *sdkmetric.MeterProvider) {
	tm := &telemetry{spans: tracetest.NewSpanRecorder(), reader: sdkmetric.NewManualReader()}
	return tm, sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(tm.spans)), sdkmetric.NewMeterProvider(sdkmetric.WithReader(tm.reader))
}

// observe creates an account, and at the end checks that no metric holds a key and no span is open.
func observe(t *testing.T, db *testdb.Target, opts ...otelrowlatch.Option) *telemetry {
	db.Exec(t, `CREATE TABLE accounts (id VARCHAR(20) PRIMARY KEY, balance BIGINT NOT NULL, version BIGINT NOT NULL)`)
	db.Exec(t, `INSERT INTO accounts VALUES (?, 100, 1)`, secret)
	tm, tracers, meters := providers()
	tm.db = db.DB.Observe(otelrowlatch.New(append(opts, otelrowlatch.WithTracerProvider(tracers), otelrowlatch.WithMeterProvider(meters))...))
	t.Cleanup(func() {
		for _, p := range tm.points(t) {
			if strings.Contains(strings.Join(p.labels, " "), secret) {
				t.Errorf("metric %s holds a key: %v", p.metric, p.labels)
			}
		}
		if started, ended := len(tm.spans.Started()), len(tm.spans.Ended()); started != ended {
			t.Errorf("%d spans began and %d ended", started, ended)
		}
	})
	return tm
}

// point is a sum, or a histogram's count and sum.
type point struct {
	metric string
	labels []string
	n      int64
	sum    float64
}

func labels(attributes []attribute.KeyValue) (all []string) {
	for _, kv := range attributes {
		all = append(all, string(kv.Key)+"="+kv.Value.String())
	}
	return all
}

func hasAll(have, want []string) bool {
	return !slices.ContainsFunc(want, func(label string) bool { return !slices.Contains(have, label) })
}

func (tm *telemetry) points(t *testing.T) (all []point) {
	var data metricdata.ResourceMetrics
	must(t, tm.reader.Collect(context.Background(), &data))
	for _, scope := range data.ScopeMetrics {
		for _, m := range scope.Metrics {
			switch d := m.Data.(type) {
			case metricdata.Sum[int64]:
				for _, p := range d.DataPoints {
					all = append(all, point{m.Name, labels(p.Attributes.ToSlice()), p.Value, 0})
				}
			case metricdata.Histogram[int64]:
				for _, p := range d.DataPoints {
					all = append(all, point{m.Name, labels(p.Attributes.ToSlice()), int64(p.Count), float64(p.Sum)})
				}
			case metricdata.Histogram[float64]:
				for _, p := range d.DataPoints {
					all = append(all, point{m.Name, labels(p.Attributes.ToSlice()), int64(p.Count), p.Sum})
				}
			}
		}
	}
	return all
}

// expect checks the total of a metric's points that have the labels, and returns their sum.
func (tm *telemetry) expect(t *testing.T, want int64, metric string, labels ...string) (sum float64) {
	t.Helper()
	var got int64
	for _, p := range tm.points(t) {
		if p.metric == metric && hasAll(p.labels, labels) {
			got, sum = got+p.n, sum+p.sum
		}
	}
	if got != want {
		t.Errorf("%s%v = %d, want %d", metric, labels, got, want)
	}
	return sum
}

// span returns the first ended span with the name and attributes.
func (tm *telemetry) span(t *testing.T, name string, attributes ...string) sdktrace.ReadOnlySpan {
	t.Helper()
	for _, s := range tm.spans.Ended() {
		if s.Name() == name && hasAll(labels(s.Attributes()), attributes) {
			return s
		}
		t.Log(s.Name(), labels(s.Attributes()))
	}
	t.Fatalf("no span %q with %v", name, attributes)
	return nil
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
