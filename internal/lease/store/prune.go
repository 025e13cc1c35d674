package store

import (
	"context"
	"database/sql"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/rowlatch/rowlatch/internal/conn"
)

// PastAll sorts after every name, since no UTF-8 has this byte.
const PastAll = "\xff"

// Prune deletes the names that have been free for olderThan, and the places of
// dead waiters. It returns how many names it deleted, also with an error. It goes
// through the table in short transactions, between which other work has its turn.
func (s *Store) Prune(ctx context.Context, olderThan time.Duration) (int64, error) {
	var total int64
	for after := ""; after != PastAll; {
		p := &pruning{after: after, age: micros(olderThan)}
		err := s.retry(ctx, func(ctx context.Context, c *session) error {
			if err := p.find(ctx, c); err != nil || !p.names {
				return err
			}
			return p.deleteNames(ctx, c)
		})
		if err != nil {
			return total, err
		}
		total, after = total+p.deleted, p.last
	}
	if err := s.sweepMarks(ctx); err != nil {
		return total, err
	}
	for p := (&pruning{waiters: true}); p.waiters; {
		if err := s.retry(ctx, p.deleteWaiters); err != nil {
			return total, err
		}
	}
	return total, nil
}

// pruning is one step of a prune, over the names in (after, last].
type pruning struct {
	after       string
	age         int64
	withWaiters bool // the survey is to look for dead waiters too

	// What the survey found.
	last           string
	now, floor     int64
	names, waiters bool // there may be some to delete
	took           time.Duration

	// What is to go: names for [backend.prunePlain], and other rows. No token among them is above highest.
	plain   bool
	rows    []Row
	highest int64

	deleted int64
}

// survey is one plain read.
func (p *pruning) survey(ctx context.Context, c *session) error {
	start, clock := time.Now(), c.dialect.Clock
	span := func(q query) query {
		return q.sql(" FROM " + c.leases + " l WHERE l.name > ").text(p.after).sql(" AND l.name < ").text(PastAll).sql(" ORDER BY l.name")
	}
	q := c.floor(c.query("SELECT " + c.now + ", "))
	span(q.sql(", (SELECT l.name")).sql(c.dialect.Limit(1) + " OFFSET ").int(int64(c.pruneSpan - 1))
	span(q.sql("), EXISTS (SELECT 1 FROM (SELECT l.expires_at")).sql(c.dialect.Limit(c.pruneSpan) + ") s WHERE s.expires_at <= (SELECT " + clock + ") - ").int(p.age)
	if q.sql("), "); p.withWaiters {
		q.sql("EXISTS (SELECT 1 FROM " + c.waiters + " l WHERE l.expires_at <= " + clock + " - ").int(p.age).sql(")")
	} else {
		q.sql("FALSE")
	}
	var last []byte
	if _, err := c.db.Read(ctx, q.Query(), conn.Into(&p.now, &p.floor, &last, &p.names, &p.waiters)); err != nil {
		return err
	}
	if p.last, p.took = string(last), time.Since(start); last == nil {
		p.last = PastAll
	}
	return checkClock(p.now)
}

// due appends a test that l is in p's span, has been free for long enough, and has at most the given token.
func (p *pruning) due(q query, token int64) query {
	q.sql(" WHERE l.name > ").text(p.after).sql(" AND l.name <= ").text(p.last)
	return q.sql(" AND l.expires_at <= ").int(p.now - p.age).sql(" AND l.token <= ").int(token)
}

// find is a survey, and then finds which names can go. It only reads.
//
// A token that is ahead of the clock keeps its row, for the sake of earlier releases, which do not read the
// floor. But once the floor itself is ahead so is every new token, and to keep those would be a leak.
func (p *pruning) find(ctx context.Context, c *session) error {
	if err := p.survey(ctx, c); err != nil || !p.names {
		return err
	}
	if p.highest = p.now - 1; p.floor >= p.now {
		p.highest = math.MaxInt64
	}
	var highest, slots sql.NullInt64
	q := p.due(c.selectRows(false), p.highest)
	if c.prunePlain != nil {
		plain := c.query("SELECT MAX(CASE WHEN l.slots = 1 THEN l.token END), MAX(l.slots) FROM " + c.leases + " l")
		if _, err := c.db.Read(ctx, p.due(plain, p.highest).Query(), conn.Into(&highest, &slots)); err != nil {
			return err
		}
		q.sql(" AND l.slots > 1")
	}
	p.plain, p.rows = highest.Valid, nil
	if c.prunePlain == nil || slots.Int64 > 1 {
		rows, err := readRows(ctx, c.db, q)
		if err != nil {
			return err
		}
		p.rows, _ = p.whole(rows) // so the free slots of a semaphore that is in use are not even locked
	}
	p.names, p.highest = p.plain || len(p.rows) > 0, highest.Int64
	for _, r := range p.rows {
		p.highest = max(p.highest, r.Token)
	}
	return nil
}

// deleteNames raises the floor, and then deletes those of the names found that are still free and under it.
func (p *pruning) deleteNames(ctx context.Context, c *session) error {
	if p.highest > p.floor {
		if err := c.raiseFloor(ctx, p.highest); err != nil {
			return err
		}
	}
	if p.plain {
		if err := c.prunePlain(c, ctx, p); err != nil || len(p.rows) == 0 {
			return err
		}
	}
	var names int64
	key := func(r Row) Key { return r.Key }
	err := c.transact(c, ctx, func(ctx context.Context, tx *conn.Handle) error {
		locked, err := c.fetch(ctx, tx, column(p.rows, key), lockHolder)
		if err != nil {
			return err
		}
		var rows []Row
		rows, names = p.whole(slices.Collect(maps.Values(locked)))
		return c.remove(ctx, tx, column(rows, key))
	})
	if err == nil {
		p.deleted += names
	}
	return err
}

// whole returns the rows of the names of which every row is among rows and due, and how many names those are.
func (p *pruning) whole(rows []Row) (whole []Row, names int64) {
	due := map[string]int{}
	for _, r := range rows {
		if r.ExpiresAt <= min(p.now, r.Now)-p.age && r.Token <= p.highest {
			due[r.Name]++
		}
	}
	for _, r := range rows {
		if due[r.Name] == r.Slots {
			if whole = append(whole, r); r.Slot == 0 {
				names++
			}
		}
	}
	return whole, names
}

// deleteWaiters deletes some dead waiters, and leaves p.waiters set if there may be more.
func (p *pruning) deleteWaiters(ctx context.Context, c *session) error {
	const most = 200
	return c.transact(c, ctx, func(ctx context.Context, tx *conn.Handle) error {
		var dead []place
		q := c.query("SELECT l.name, l.waiter FROM " + c.waiters + " l WHERE l.expires_at <= " + c.dialect.Clock + " - ").int(p.age)
		_, err := tx.Read(ctx, q.sql(" LIMIT ").int(most).sql(c.locks[lockHolder]).Query(), func(row conn.Row) error {
			var name, id []byte
			err := row.Scan(&name, &id)
			dead = append(dead, place{string(name), Ticket{ID: id}})
			return err
		})
		if p.waiters = len(dead) == most; err != nil || len(dead) == 0 {
			return err
		}
		return tx.Exec(ctx, c.deletePlaces(dead).Query())
	})
}
