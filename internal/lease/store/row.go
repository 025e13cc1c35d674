package store

import (
	"bytes"
	"cmp"
	"context"
	"slices"

	"github.com/rowlatch/rowlatch/internal/conn"
)

// Key names a row.
type Key struct {
	Name string
	Slot int
}

func compareKeys(a, b Key) int {
	return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Slot, b.Slot))
}

// State is the state column. Its values are a stored format.
type State int64

// The states. Whether a row is free depends on its expiry alone.
const (
	Released State = 0 // or never held
	Held     State = 1
	Broken   State = 2 // held, and not to be renewed
)

// Row is a row of the leases table. Times are microseconds by the server's clock.
type Row struct {
	Key
	Slots      int
	State      State
	Token      int64
	AcquiredAt int64
	KeptUntil  int64 // the end of its minimum hold
	ExpiresAt  int64
	Holder     []byte
	Secret     []byte
	Owner      []byte // this and Metadata come only from List and Find
	Metadata   []byte
	Now        int64 // when it was read
}

// field is a column of the leases table, which holds either integers or bytes.
type field struct {
	name  string
	int   func(*Row) int64
	bytes func(*Row) []byte
}

var (
	nameField     = field{name: "name", bytes: func(r *Row) []byte { return []byte(r.Name) }}
	slotField     = field{name: "slot", int: func(r *Row) int64 { return int64(r.Slot) }}
	slotsField    = field{name: "slots", int: func(r *Row) int64 { return int64(r.Slots) }}
	stateField    = field{name: "state", int: func(r *Row) int64 { return int64(r.State) }}
	tokenField    = field{name: "token", int: func(r *Row) int64 { return r.Token }}
	acquiredField = field{name: "acquired_at", int: func(r *Row) int64 { return r.AcquiredAt }}
	keptField     = field{name: "kept_until", int: func(r *Row) int64 { return r.KeptUntil }}
	expiryField   = field{name: "expires_at", int: func(r *Row) int64 { return r.ExpiresAt }}
	holderField   = field{name: "holder", bytes: func(r *Row) []byte { return r.Holder }}
	ownerField    = field{name: "owner", bytes: func(r *Row) []byte { return r.Owner }}
	secretField   = field{name: "secret", bytes: func(r *Row) []byte { return r.Secret }}
	metadataField = field{name: "metadata", bytes: func(r *Row) []byte { return r.Metadata }}
)

// Free reports whether the row could be taken when it was read.
func (r Row) Free() bool { return r.ExpiresAt <= r.Now }

// heldBy returns why holder does not have r, which is zero if the row is missing.
func (r Row) heldBy(holder []byte) error {
	switch mine := bytes.Equal(r.Holder, holder); {
	case mine && r.State == Released:
		return ErrReleased
	case r.Free():
		return ErrExpired
	case !mine:
		return ErrTaken
	}
	return nil
}

// selectRows begins a SELECT for readRows, from the leases table as l.
func (t tables) selectRows(details bool) query {
	q := t.query("SELECT l.name, l.slot, l.slots, l.state, l.token, l.acquired_at, l.kept_until, l.expires_at, l.holder, l.secret, ")
	if details {
		q.sql("l.owner, l.metadata, ")
	} else {
		q.sql("NULL, NULL, ")
	}
	return q.sql(t.now + " FROM " + t.leases + " l" + t.byKey)
}

// readRows returns the rows of q in key order.
func readRows(ctx context.Context, db *conn.Handle, q query) ([]Row, error) {
	var rows []Row
	_, err := db.Read(ctx, q.Query(), func(src conn.Row) error {
		var r Row
		var name []byte
		err := src.Scan(&name, &r.Slot, &r.Slots, (*int64)(&r.State), &r.Token, &r.AcquiredAt, &r.KeptUntil, &r.ExpiresAt,
			&r.Holder, &r.Secret, &r.Owner, &r.Metadata, &r.Now)
		r.Name = string(name)
		rows = append(rows, r)
		return err
	})
	if err == nil && len(rows) > 0 {
		err = checkClock(rows[0].Now)
	}
	slices.SortFunc(rows, func(a, b Row) int { return compareKeys(a.Key, b.Key) })
	return rows, err
}

// access is how rows are read. The locking kinds leave out the rows that they
// cannot have at once.
type access uint8

const (
	unlocked   access = iota
	lockExpiry        // goes with any guard, and allows a change to all but the holder
	lockHolder        // excludes guards, and allows any change
)

// selectKeys begins a SELECT of keys for readRows, up to its locking clause.
func (t tables) selectKeys(keys []Key, how access) query {
	q := t.selectRows(false)
	if t.guardTable && how == lockHolder {
		q.sql(t.joinGuards())
	}
	return q.sql(" WHERE ").keyIn(keys)
}

// joinGuards joins each row l with its row of the guards table, as g.
func (t tables) joinGuards() string {
	return " STRAIGHT_JOIN " + t.guards + " g" + t.byKey + " ON g.name = l.name AND g.slot = l.slot"
}

// fetch returns those of keys that exist and that it could lock.
func (t tables) fetch(ctx context.Context, db *conn.Handle, keys []Key, how access) (map[Key]Row, error) {
	found := make(map[Key]Row, len(keys))
	for keys := range slices.Chunk(keys, batchWeight) {
		rows, err := readRows(ctx, db, t.selectKeys(keys, how).sql(t.locks[how]))
		if err != nil {
			return nil, err
		}
		for _, r := range rows {
			found[r.Key] = r
		}
	}
	return found, nil
}

// create inserts the missing ones of keys, unheld: a token drawn before its row
// is locked could land after a higher one. It is the only step that can wait for
// another transaction, so it goes first and in key order.
func (t tables) create(ctx context.Context, tx *conn.Handle, keys []Key) error {
	slices.SortFunc(keys, compareKeys)
	rows := column(keys, func(k Key) Row { return Row{Key: k} })
	for _, table := range t.keyed {
		if err := t.upsertRows(ctx, tx, table, rows); err != nil {
			return err
		}
	}
	return nil
}

// remove deletes rows that tx has locked with lockHolder.
func (t tables) remove(ctx context.Context, tx *conn.Handle, keys []Key) error {
	for keys := range slices.Chunk(keys, batchWeight) {
		for _, table := range t.keyed {
			if err := tx.Exec(ctx, t.delete(table).keyIn(keys).Query()); err != nil {
				return err
			}
		}
	}
	return nil
}

// put writes whole rows, which tx has locked with lockHolder.
func (t tables) put(ctx context.Context, tx *conn.Handle, rows []Row) error {
	err := t.upsertRows(ctx, tx, t.leases, rows, slotsField, stateField, tokenField, acquiredField, keptField, expiryField,
		holderField, ownerField, secretField, metadataField)
	if err != nil {
		return err
	}
	return t.putGuards(ctx, tx, rows)
}

// putGuards writes MySQL's copy of the holders, which tx has locked with lockHolder.
func (t tables) putGuards(ctx context.Context, tx *conn.Handle, rows []Row) error {
	if !t.guardTable {
		return nil
	}
	return t.upsertRows(ctx, tx, t.guards, rows, holderField)
}

// putExpiries writes the state and expiry of rows that tx has locked.
func (t tables) putExpiries(ctx context.Context, tx *conn.Handle, rows []Row) error {
	return t.upsertRows(ctx, tx, t.leases, rows, stateField, expiryField)
}
