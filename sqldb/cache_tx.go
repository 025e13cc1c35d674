package sqldb

import (
	"context"
	"database/sql"
	"slices"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
)

// wantedSize bounds the statements that one Begin stops to prepare.
const wantedSize = 4

func (p pool) Prepared() conn.Beginner {
	if !p.caches() {
		return p
	}
	return cachingPool{p}
}

// cachingPool is a MySQL pool whose transactions use its cache.
type cachingPool struct{ pool }

// Begin first prepares what earlier transactions missed. They could not do so
// themselves: preparing waits for a second connection, which a full pool never gives.
func (p cachingPool) Begin(ctx context.Context, level sql.IsolationLevel) (conn.Tx, error) {
	for _, key := range p.cache.takeWanted() {
		if s, err := p.cache.acquire(ctx, key); err == nil { // else it runs unprepared, and reports for itself
			p.cache.release(s)
		}
	}
	tx, err := p.pool.Begin(ctx, level)
	if err != nil {
		return nil, err
	}
	return cachingTx{tx.(transaction), p.cache}, nil
}

type cachingTx struct {
	transaction
	cache *cache
}

func (t cachingTx) Run(ctx context.Context, s conn.Statement) (conn.Result, error) {
	key, ok := keyOf(s)
	if !ok {
		return t.transaction.Run(ctx, s)
	}
	p := t.cache.use(key, nil)
	if p == nil {
		t.cache.want(key)
		return t.transaction.Run(ctx, s)
	}
	bound := t.sqlTx.StmtContext(ctx, p.stmt) // closed with the transaction
	res, err := run(ctx, &prepared{stmt: bound}, s)
	t.cache.release(p)
	if dialect.TooManyPrepared.Has(err) {
		go t.cache.shrink(0)
		return t.transaction.Run(ctx, s)
	}
	return res, err
}

func (s *statements) want(key cacheKey) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.wanted) < wantedSize && !slices.Contains(s.wanted, key) {
		s.wanted = append(s.wanted, key)
	}
}

func (s *statements) takeWanted() []cacheKey {
	s.mu.Lock()
	defer s.mu.Unlock()
	wanted := s.wanted
	s.wanted = nil
	return wanted
}
