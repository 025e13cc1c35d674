package optimistic

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/catalog"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/shape"
	"github.com/rowlatch/rowlatch/internal/stmt"
	"github.com/rowlatch/rowlatch/internal/write"
)

// Insert adds row, or returns [rowlatch.ErrExists]. It takes the clauses of
// [rowlatch.Table.Insert], and chooses the first version as that does. A Set takes
// the place of its column's field.
//
// These are left to the server's default: a zero single-column key, generated
// columns, readonly fields, zero fields that are omitempty or that the server
// numbers, zero times, and values that are NULL. On success row has them as stored.
// On any error it is unchanged.
//
// So a nil or invalid field means "not set". To store NULL in a column that has
// a default, pass rowlatch.Set(column, nil).
func (s *Store[T]) Insert(ctx context.Context, db *rowlatch.DB, row *T, clauses ...rowlatch.Clause) error {
	if row == nil {
		return errors.New("rowlatch: Insert was given a nil row")
	}
	r, err := s.request(db, "Insert", stmt.InsertClauses, clauses)
	if err != nil {
		return err
	}
	return r.report(ctx, "optimistic.insert", nil, func(ctx context.Context) error {
		return r.use(ctx, catalog.WriteFirst, func() error { return r.insert(ctx, r.db, fields(row), write.Insert) })
	})
}

// GetOrCreate returns the row with the given key. If there is none, it passes
// init a new row that has the key, inserts that, and reports true. init may be
// nil. Of several callers at once, each may run init, one creates the row, and
// all get that row.
//
// [rowlatch.Scope] applies to the read, and the clauses of [Store.Insert] to the
// insert. If the key belongs to a row outside the scope, or another unique key
// is taken, the error is [rowlatch.ErrExists].
func (s *Store[T]) GetOrCreate(ctx context.Context, db *rowlatch.DB, key any, init func(row *T) error, clauses ...rowlatch.Clause) (row T, created bool, err error) {
	r, err := s.request(db, "GetOrCreate", stmt.KindSet|stmt.KindStamp|stmt.KindExternal|stmt.KindScope, clauses)
	if err == nil {
		err = r.find(key)
	}
	if err != nil {
		return row, false, err
	}
	if i := slices.IndexFunc(s.key, func(c *column) bool { return r.plan.Change(c.Name) != nil }); i >= 0 {
		return row, false, r.row.Wrap(fmt.Errorf("key column %s cannot be set by a clause", errs.ShowName(s.key[i].Name)))
	}
	var draft *T
	attempt := func(ctx context.Context) error {
		_, err := r.read(ctx, r.db, fields(&row), r.db.LockToRead(ctx, r.row))
		if err == nil {
			return write.CheckExternal(ctx, r.db, r.plan)
		} else if !errors.Is(err, rowlatch.ErrNotFound) {
			return err
		}
		if draft == nil {
			if draft, err = s.draft(r, init); err != nil {
				return final{err}
			}
		}
		if created, err = r.create(ctx, r.db, fields(draft), fields(&row)); created {
			row = *draft
		}
		return err
	}
	err = r.report(ctx, "optimistic.get_or_create", nil, func(ctx context.Context) error {
		return r.use(ctx, catalog.Plain, func() error { return attempt(ctx) })
	})
	row, err = result(&row, err)
	return row, created, err
}

// draft returns the row that GetOrCreate is to insert.
func (s *Store[T]) draft(r *request, init func(*T) error) (*T, error) {
	row, keyed := new(T), fields(new(T))
	for i, c := range s.key {
		if err := c.Set(keyed, r.row.Values[i]); err != nil {
			return nil, r.row.Wrap(err)
		}
	}
	s.copy(fields(row), keyed)
	if init != nil {
		if err := init(row); err != nil {
			return nil, err
		}
	}
	for _, c := range s.key {
		if !c.Equal(keyed, fields(row)) {
			return nil, r.row.Wrap(fmt.Errorf("the function changed field %s, which holds the key", c.Field))
		}
	}
	return row, nil
}

// create inserts draft, or else reads the row that came first into found.
func (r *request) create(ctx context.Context, h *conn.Handle, draft, found reflect.Value) (created bool, err error) {
	lock := dialect.NoLock
	if h.InTx() && h.Dialect().WritesPastSnapshot {
		lock = dialect.LockShared // a plain read would show the snapshot, without the winner
	}
	// More than once, since the winner may be deleted before it is read.
	for _, build := range []func(*stmt.Plan) *write.Op{write.Contend, write.Contend, write.Insert} {
		if err = r.insert(ctx, h, draft, build); !errors.Is(err, rowlatch.ErrExists) {
			return err == nil, err
		}
		if _, err := r.read(ctx, h, found, lock); !errors.Is(err, rowlatch.ErrNotFound) {
			return false, err
		}
	}
	return false, err
}

func (r *request) insert(ctx context.Context, h *conn.Handle, row reflect.Value, build func(*stmt.Plan) *write.Op) error {
	changes, back, err := r.newValues(row)
	if err != nil {
		return r.plan.Wrap(err)
	}
	stored, p := reflect.New(row.Type()).Elem(), r.plan.With(sets(changes)...)
	r.assign(stored, row)
	if p.First != nil {
		back = append(back, r.version)
	} else {
		p.First = write.FirstVersion(p, r.maxFirst)
		if err := r.version.SetInt(stored, p.First.Value.(int64)); err != nil {
			return p.Wrap(err)
		}
	}
	// Where it has no key to generate, the server stores NULL if it may. SQLite does so even in a primary key.
	i := slices.IndexFunc(r.key, func(c *column) bool {
		return c.Stored != nil && c.Stored.Nullable && !c.Stored.Serial && p.Change(c.Name) == nil
	})
	if r.alters(shape.Insert) {
		back = r.columns
	}
	if i < 0 {
		err = r.send(ctx, h, stored, back, p, build)
	} else {
		err = conn.Privately(ctx, h, conn.TxOptions{}, func(ctx context.Context, tx *conn.Handle) error {
			if err := r.send(ctx, tx, stored, back, p, build); err != nil || !r.key[i].IsZero(stored) {
				return err
			}
			return p.Wrap(fmt.Errorf("field %s is zero, and the table generates no key", r.key[i].Field))
		})
	}
	if err == nil {
		r.assign(row, stored)
	}
	return err
}

// newValues returns what to insert, and the columns to read back.
func (r *request) newValues(row reflect.Value) (changes []change, back []*column, err error) {
	for _, c := range r.columns {
		if c == r.version {
			continue
		}
		// GetOrCreate's key is never left to the server.
		given := c.identity && r.row.Values != nil
		generated := c.Defaulted || c.identity && len(r.key) == 1 || c.Stored != nil && (c.Stored.Serial || c.Stored.Generated || c.identity && c.Stored.Fresh)
		if !given && (c.NoInsert || r.plan.Change(c.Name) != nil || generated && c.IsZero(row)) {
			back = append(back, c)
			continue
		}
		ch, err := c.change(row)
		t, isTime := ch.value.(time.Time)
		switch {
		case isTime && t.IsZero():
			back = append(back, c)
		case err != nil:
			return nil, nil, err
		case stmt.IsNil(ch.value):
			if ch.fit != shape.Exact || c.Stored.HasDefault || c.identity {
				back = append(back, c)
			}
		default:
			if changes = append(changes, ch); ch.fit != shape.Exact {
				back = append(back, c)
			}
		}
	}
	return changes, back, nil
}
