package pgxdb

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/group"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// While a lookup waits for a connection of a busy pool, later ones with the same
// text join it, and all then go in one round trip. Each is still a statement of
// its own, sent after its call began.

// These bound a batch and its round trips, and so how long a lookup can wait for the others' answers.
const maxLookups, maxRounds = 32, 3

type lookup struct {
	stmt.Query
	group.Scan
	res conn.Result
}

type lookupRequest = group.Request[string, *lookup]

// share runs s, with others if they are waiting too. The caller that opens a batch gets its connection.
func (p pool) share(ctx context.Context, s conn.Statement) (conn.Result, error) {
	l := &lookup{Query: s.Query, Scan: group.Scan{Each: s.Each}}
	r, b := p.lookups.Submit(ctx, s.SQL, 1, l)
	if b != nil {
		c, err := p.acquireFor(ctx, b)
		if err != nil {
			return conn.Result{}, conn.NotSent(err)
		}
		batch := b.Send()
		if len(batch) == 1 && batch[0] == r {
			defer c.Release()
			return single{c.Conn()}.Run(ctx, s)
		}
		go sendLookups(b, batch, c)
	}
	err := r.Wait()
	if l.Close(); err == nil {
		return l.res, nil
	}
	return conn.Result{}, cmp.Or(ctx.Err(), err) // a read has no outcome to be unsure of
}

// acquireFor gets a connection for b, or ejects its lookups.
func (p pool) acquireFor(ctx context.Context, b *group.Batch[string, *lookup]) (c *pgxpool.Conn, err error) {
	defer func() {
		if c == nil {
			b.Fail(group.ErrEjected)
		}
	}()
	defer runtime.Gosched() // the callers that were answered with the last batch are about to ask again
	return p.pool.Acquire(ctx)
}

// sendLookups sends the batch in one round trip. A lookup that fails over its own key
// or row is ejected, and those behind it, which the server has skipped, are sent again.
// Any other failure, such as a timeout, would meet each of them in turn, and ejects them all.
func sendLookups(b *group.Batch[string, *lookup], batch []*lookupRequest, c *pgxpool.Conn) {
	defer b.Fail(group.ErrEjected)
	defer c.Release()
	defer func() { _ = recover() }() // a panic in a Scanner or a Valuer is left for its own caller to meet
	ctx, cancel := b.Context()
	defer cancel()
	for range maxRounds {
		var pipeline pgx.Batch
		answered := 0
		for _, r := range batch {
			l, q := r.Value, forServer(r.Value.Query)
			pipeline.Queue(q.SQL, q.Args...).Query(func(rows pgx.Rows) (err error) {
				if l.res, err = conn.Drain(rows, l.Scan.Row); err == nil {
					answered++
				}
				return err
			})
		}
		err := send(ctx, c.Conn(), &pipeline) // the lookup that failed meets the error again by itself
		for _, r := range batch[:answered] {
			r.Finish(nil)
		}
		own := dialect.BadValue.Has(err) || dialect.CodeOf(err) == dialect.Code{} && !c.Conn().IsClosed()
		if batch = batch[answered:]; len(batch) < 2 || !own {
			return
		}
		batch[0].Finish(group.ErrEjected)
		batch = batch[1:]
	}
}

// borrowed reports whether a caller that has left could change arg while it is being sent.
func borrowed(arg any) bool {
	switch v := reflect.ValueOf(arg); v.Kind() {
	case reflect.Bool, reflect.String:
		return false
	case reflect.Array:
		return v.Type().Elem().Kind() != reflect.Uint8
	default:
		return !v.CanInt() && !v.CanUint() && !v.CanFloat() && !stmt.Is[time.Time](arg)
	}
}

// forServer returns q with its integers as text, so that it is the server that
// refuses one too large for its column. pgx would do so by closing the connection,
// in the middle of a batch.
func forServer(q stmt.Query) stmt.Query {
	q.Args = slices.Clone(q.Args)
	for i, arg := range q.Args {
		if v := reflect.ValueOf(arg); (v.CanInt() || v.CanUint()) && v.NumMethod() == 0 {
			q.Args[i] = fmt.Sprint(arg)
		}
	}
	return q
}
