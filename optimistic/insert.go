package optimistic

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/rowmap"
	"github.com/rowlatch/rowlatch/internal/stmt"
	"github.com/rowlatch/rowlatch/internal/write"
)

// Insert adds row at version 1, or returns [rowlatch.ErrExists]. It takes the
// clauses of [rowlatch.Table.Insert], and a Set takes the place of its column's
// field.
//
// These are left to the server's default: a zero single-column key, readonly
// fields, zero omitempty fields, zero times, and values that are NULL. On
// success row has them as stored. On any error it is unchanged.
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
	return r.report(ctx, "optimistic.insert", nil, func(ctx context.Context) error { return r.insert(ctx, r.db, fields(row)) })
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
	h := r.db
	err = r.report(ctx, "optimistic.get_or_create", nil, func(ctx context.Context) error {
		if _, err := r.read(ctx, h, fields(&row), dialect.NoLock); !errors.Is(err, rowlatch.ErrNotFound) {
			if err != nil {
				return err
			}
			return write.CheckExternal(ctx, h, r.plan)
		}
		draft, err := s.draft(r, init)
		if err != nil {
			return err
		}
		if created, err = r.create(ctx, h, fields(draft), fields(&row)); created {
			row = *draft
		}
		return err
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
	for range 3 {
		if err = r.insert(ctx, h, draft); !errors.Is(err, rowlatch.ErrExists) {
			return err == nil, err
		}
		if _, err := r.read(ctx, h, found, lock); !errors.Is(err, rowlatch.ErrNotFound) {
			return false, err
		}
	}
	return false, err
}

func (r *request) insert(ctx context.Context, h *conn.Handle, row reflect.Value) error {
	sources, err := r.askTypes(ctx, h, row)
	if err != nil {
		return r.plan.Wrap(err)
	}
	changes, back, err := r.newValues(row, sources)
	if err != nil {
		return r.plan.Wrap(err)
	}
	stored := reflect.New(row.Type()).Elem()
	r.assign(stored, row)
	if err := r.version.SetInt(stored, 1); err != nil {
		return r.plan.Wrap(err)
	}
	send := func(ctx context.Context, h *conn.Handle) error {
		return r.send(ctx, h, stored, back, sets(changes), write.Insert)
	}
	if key := r.key[0]; h.Dialect().NullKeys && slices.Contains(back, key) && r.plan.Change(key.Name) == nil {
		// Where it has no key to generate, SQLite stores NULL, even in a primary key.
		err = h.Transact(ctx, conn.TxOptions{}, func(ctx context.Context, tx *conn.Handle) error {
			if err := send(ctx, tx); err != nil || !key.IsZero(stored) {
				return err
			}
			return r.plan.Wrap(fmt.Errorf("field %s is zero, and the table generates no key", key.Field))
		})
	} else {
		err = send(ctx, h)
	}
	if err == nil {
		r.assign(row, stored)
	}
	return err
}

// newValues returns what to insert, and the columns to read back.
func (r *request) newValues(row reflect.Value, sources sourceList) (changes []change, back []*column, err error) {
	for _, c := range r.columns {
		if c == r.version {
			continue
		}
		// GetOrCreate's key is never left to the server.
		given := c.identity && r.row.Values != nil
		generated := c.Defaulted || c.identity && len(r.key) == 1
		if !given && (c.NoInsert || r.plan.Change(c.Name) != nil || generated && c.IsZero(row)) {
			back = append(back, c)
			continue
		}
		value, err := c.Value(row, sources.of(c).Type)
		if err != nil {
			return nil, nil, err
		}
		if t, ok := value.(time.Time); ok && t.IsZero() || stmt.IsNil(value) {
			back = append(back, c)
			continue
		}
		if changes = append(changes, change{c, value}); c.Rounds(value) && !c.identity {
			back = append(back, c)
		}
	}
	return changes, back, nil
}

// askTypes asks PostgreSQL for the types that it takes to insert row. They are
// not cached, since one Store may serve databases whose tables differ.
func (r *request) askTypes(ctx context.Context, h *conn.Handle, row reflect.Value) (sourceList, error) {
	sources, targets := r.typeTargets()
	if sources == nil || !slices.ContainsFunc(r.typed, func(c *column) bool { return c.identity || !c.IsZero(row) }) {
		return nil, nil
	}
	b := stmt.New(h.Dialect()).SQL("SELECT ")
	for i, c := range r.typed {
		b.Sep(i, ", ").SQL(rowmap.TypeOf("t." + h.Dialect().Quote("", c.Name)))
	}
	b.SQL(" FROM (SELECT 1) AS one LEFT JOIN ").Table(r.plan.Schema, r.plan.Name).SQL(" AS t ON false")
	_, err := h.Read(ctx, b.Query(), conn.Into(targets...))
	return sources, err
}
