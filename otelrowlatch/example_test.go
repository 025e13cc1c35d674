package otelrowlatch_test

import (
	"context"
	"fmt"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/otelrowlatch"
)

func Example() {
	pool, done := testdb.ExampleDB(`CREATE TABLE stock (id INTEGER PRIMARY KEY, units INTEGER)`, `INSERT INTO stock VALUES (7, 0)`)
	defer done()
	spans := tracetest.NewSpanRecorder()
	provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))

	// With no option, New uses the global providers.
	db := pool.DB.Observe(otelrowlatch.New(otelrowlatch.WithTracerProvider(provider)))

	stock := rowlatch.Table{Name: "stock"}
	if err := stock.Update(context.Background(), db, 7, rowlatch.Add("units", -1), rowlatch.AtLeast("units", 1)); err != nil {
		fmt.Println("sold out")
	}

	span := spans.Ended()[0]
	fmt.Println(span.Name(), "- status", span.Status().Code)
	for _, kv := range span.Attributes() {
		fmt.Println(kv.Key, "=", kv.Value.String())
	}
	// Output:
	// sold out
	// rowlatch.update stock - status Unset
	// rowlatch.operation = update
	// db.collection.name = stock
	// rowlatch.outcome = refused
	// rowlatch.guard = condition
	// rowlatch.attempts = 1
	// rowlatch.conflicts = 0
}
