package prune

import (
	"bytes"
	"context"
	"math"
	"slices"
	"time"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

const (
	// beginning is before every expiry.
	beginning = math.MinInt64

	usualStep, largestStep = 500, 4000 // rows in one DELETE
	stepBytes              = 256 << 10 // of their keys
	largestPage            = 64_000    // rows in one read
)

// key has a value for each column of [Table.Key].
type key [][]byte

// walk is one pass through a table's expired rows, in the order of their expiry.
type walk struct {
	Table
	h     *conn.Handle
	sql   *backend
	place place
	// background is set if nobody waits for it. It then bounds its statements, and pauses between them.
	background bool
	hurried    bool

	after      int64 // it has been through the rows that expire up to this time
	until      int64 // an explicit pass ends here, however fast further rows expire
	step, page int
	found      []key
	stuck      bool // the page is as large as it can be, and all of it expires at after+1
	stuckAt    key  // the end of the last such page
	deleted    int64
}

func newWalk(t Table, h *conn.Handle, at place, after int64) *walk {
	return &walk{Table: t, h: h, sql: backendOf(h), place: at, after: after, until: math.MaxInt64, step: usualStep, page: usualStep}
}

func (w *walk) hurry() { w.hurried, w.step = true, min(2*w.step, largestStep) }

func (w *walk) relax() { w.hurried, w.step = false, max(w.step/2, usualStep) }

func (w *walk) bound(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	if w.background {
		return context.WithTimeout(ctx, d)
	}
	return ctx, func() {}
}

// find reads the next page into w.found, moves the cursor, and reports whether there may be another.
//
// The cursor stops short of a full page's last expiry, which more rows may share. PostgreSQL's index cannot
// be entered in the middle of those, so while they fill the page it doubles, which keeps the pass linear.
func (w *walk) find(ctx context.Context) (more bool, err error) {
	ctx, cancel := w.bound(ctx, stepTimeout)
	defer cancel()
	var now, least, most int64
	err = w.isolated(ctx, w.place.strict, func(ctx context.Context, h *conn.Handle) error {
		w.found, least, most = w.found[:0], math.MaxInt64, math.MinInt64
		each := func(row conn.Row) error {
			var isClock, at int64
			k, targets := w.newKey(&isClock, &at)
			if err := row.Scan(targets...); err != nil || isClock != 0 {
				now = at
				return err
			}
			w.found, least, most = append(w.found, k), min(least, at), max(most, at)
			return nil
		}
		queries := []stmt.Query{w.selectExpired()}
		if w.place.sharded {
			queries = w.selectSharded()
		}
		for _, q := range queries {
			if _, err := h.Read(ctx, q, each); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return false, err
	}
	if !w.background {
		w.until = min(w.until, now)
	}
	switch w.stuck = false; {
	case len(w.found) < w.page:
		w.after = now
		return false, nil
	case least < most:
		w.after, w.page = most-1, w.step
	default:
		w.after, w.stuck, w.page = max(most, beginning+1)-1, w.page == w.place.largestPage, min(2*w.page, w.place.largestPage)
	}
	return w.after < w.until, nil
}

// newKey returns an empty key, and what to scan a row into whose last columns are that key.
func (w *walk) newKey(first ...any) (key, []any) {
	k := make(key, len(w.Key))
	for i := range k {
		first = append(first, &k[i])
	}
	return k, first
}

// deleteFound deletes those of w.found that are still expired and not locked.
func (w *walk) deleteFound(ctx context.Context) error {
	before := w.deleted
	for keys := w.found; len(keys) > 0; {
		n, start := w.fitting(keys), time.Now()
		if err := w.delete(ctx, keys[:n]); err != nil {
			return err
		}
		keys = keys[n:]
		// SQLite's writers do not queue, and get in only while the lock is free.
		if full := len(keys) > 0 || n >= usualStep; full && w.background && (!w.hurried || !w.h.Dialect().RowLocks) {
			if err := Pause(ctx, start); err != nil {
				return err
			}
		}
	}
	if w.stuck {
		// Rows that were put off have left the page too, so that it ends elsewhere the next time.
		last := w.found[len(w.found)-1]
		if w.deleted == before && slices.EqualFunc(last, w.stuckAt, bytes.Equal) {
			w.after++
		}
		w.stuckAt = last
	}
	return nil
}

// fitting returns how many of keys go into one statement.
func (w *walk) fitting(keys []key) (n int) {
	for size := 0; n < min(len(keys), w.step) && size < stepBytes; n++ {
		for _, part := range keys[n] {
			size += len(part)
		}
	}
	return n
}

func (w *walk) delete(ctx context.Context, keys []key) (err error) {
	ctx, cancel := w.bound(ctx, w.sql.patience)
	defer cancel()
	var res conn.Result
	if w.place.sharded {
		res, err = w.deleteSharded(ctx, keys)
	} else {
		q := w.sql.delete(w, keys)
		err = w.isolated(ctx, w.place.strict || w.sql.locksGaps, func(ctx context.Context, h *conn.Handle) (err error) {
			res, err = h.Write(ctx, q, nil)
			return err
		})
	}
	if err == nil {
		w.deleted += res.Rows
	}
	return err
}

// isolated runs one statement, which commits by itself unless it needs a transaction to be READ COMMITTED.
func (w *walk) isolated(ctx context.Context, needsTx bool, fn conn.TxFunc) error {
	if !needsTx {
		if w.background { // a later sweep is its retry
			return fn(ctx, w.h)
		}
		return conn.Retry(ctx, w.h, nil, func() error { return fn(ctx, w.h) })
	}
	return w.h.Transact(ctx, conn.TxOptions{ReadCommitted: true, Bounded: true}, fn)
}

func backendOf(h *conn.Handle) *backend { return dialect.Pick(h.Dialect(), &postgres, &mysql, &sqlite) }
