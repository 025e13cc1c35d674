package otelrowlatch

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/rowlatch/rowlatch"
)

const scope = "github.com/rowlatch/rowlatch/otelrowlatch"

// New returns an observer for [rowlatch.DB.Observe]. One can serve many handles.
// Trouble with a provider goes to [otel.Handle], and never fails an operation.
func New(opts ...Option) rowlatch.Observer {
	var o options
	for _, opt := range opts {
		if opt != nil {
			opt(&o)
		}
	}
	metrics, err := newInstruments(cmp.Or(o.meters, otel.GetMeterProvider()).Meter(scope))
	if err != nil {
		otel.Handle(err)
	}
	return &observer{options: o, tracer: cmp.Or(o.tracers, otel.GetTracerProvider()).Tracer(scope), metrics: metrics}
}

type observer struct {
	options
	tracer  trace.Tracer
	metrics instruments
}

// running is what End needs from Start. It is stored in the context under its
// observer, so that several can observe one operation.
type running struct {
	span    trace.Span
	since   time.Time
	labels  []attribute.KeyValue
	subject metric.MeasurementOption
}

func (o *observer) Start(ctx context.Context, op rowlatch.Operation) context.Context {
	name := "rowlatch." + op.Name
	labels := append(slices.Clip(o.attributes), operationKey.String(op.Name))
	if op.Table != "" {
		name += " " + op.Table
		labels = append(labels, tableKey.String(op.Table))
	}
	r := &running{since: time.Now(), labels: labels, subject: metric.WithAttributes(labels...)}
	ctx, r.span = o.tracer.Start(ctx, name, trace.WithAttributes(labels...))
	if op.Lock != "" && !o.anonymous {
		r.span.SetAttributes(lockKey.String(validText(op.Lock)))
	}
	if isHold(op) {
		o.metrics.held.Add(ctx, 1, r.subject)
		o.metrics.lost.Add(ctx, 0, r.subject) // an alert on an increase misses a series that begins at 1
	}
	return context.WithValue(ctx, o, r)
}

func (o *observer) End(ctx context.Context, op rowlatch.Operation, out rowlatch.Outcome) {
	r, ok := ctx.Value(o).(*running)
	if !ok {
		return
	}
	defer r.span.End()
	how, errorType := classify(op, out)
	result := []attribute.KeyValue{outcomeKey.String(string(how))}
	if how == refused {
		result = append(result, guardKey.String(out.Guard))
	}
	if errorType != "" {
		result = append(result, errorTypeKey.String(errorType))
	}
	o.metrics.record(ctx, r, op, out, how, metric.WithAttributes(slices.Concat(r.labels, result)...))

	if !r.span.IsRecording() {
		return
	}
	r.span.SetAttributes(result...)
	if out.Attempts > 0 {
		r.span.SetAttributes(attemptsKey.Int(out.Attempts), conflictsKey.Int(out.Conflicts))
	}
	if out.Group > 0 {
		r.span.SetAttributes(groupKey.Int(out.Group))
	}
	if out.Wait > 0 {
		r.span.SetAttributes(waitKey.Float64(out.Wait.Seconds()))
	}
	switch {
	case errorType == "":
	case o.anonymous:
		r.span.SetStatus(codes.Error, errorType)
	default:
		r.span.SetStatus(codes.Error, validText(out.Err.Error()))
	}
}

// validText is for text from users: one invalid byte makes an OTLP exporter drop a whole batch.
func validText(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }
