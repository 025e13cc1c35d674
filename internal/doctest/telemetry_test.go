package doctest

import (
	"testing"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/otelrowlatch"
)

func TestTelemetry(t *testing.T) {
	eachDialect(t, func(t *testing.T, target *testdb.Target) {
		ctx, db, accounts := t.Context(), target.DB, rowlatch.Table{Name: "accounts"}
		spans := tracetest.NewSpanRecorder()
		tracers := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))

		db = db.Observe(otelrowlatch.New(otelrowlatch.WithTracerProvider(tracers)))

		// This call is now the span "rowlatch.update accounts".
		err := accounts.Update(ctx, db, 42, rowlatch.Add("balance", 30))

		must(t, err)
		if ended := spans.Ended(); len(ended) != 1 || ended[0].Name() != "rowlatch.update accounts" {
			t.Errorf("got the spans %v", ended)
		}
	})
}
