package sqldb

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"runtime"
	"slices"
	"sync"
	"time"
	"weak"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

const (
	cacheSize = 64
	// cacheArgs keeps batches, whose text varies with their size, from pushing
	// out the statements that repeat.
	cacheArgs = 64
)

// cache keeps a MySQL pool's statements prepared, since go-sql-driver otherwise
// spends a round trip preparing each. The handles on a pool share one cache,
// whose statements are closed once the last handle is garbage.
type cache struct{ *statements }

type statements struct {
	db *sql.DB

	mu     sync.Mutex
	byKey  map[cacheKey]*prepared
	clock  uint64
	wanted []cacheKey // what transactions have found missing
}

// cacheKey has the types of a statement's arguments as well as its text, because MySQL
// converts later arguments to the types of earlier ones: "007" to 7, and an integer to a float.
type cacheKey struct {
	text  string
	types [cacheArgs]byte
}

// keyOf reports false for a statement that is not to be kept.
func keyOf(s conn.Statement) (cacheKey, bool) {
	key := cacheKey{text: s.SQL}
	if len(s.Args) == 0 || len(s.Args) > cacheArgs {
		return key, false
	}
	for i, arg := range s.Args {
		switch arg.(type) {
		case nil:
			key.types[i] = 'n'
		case int64, int:
			key.types[i] = 'i'
		case uint64:
			key.types[i] = 'u'
		case float64:
			key.types[i] = 'f'
		case bool:
			key.types[i] = 'b'
		case string, []byte, time.Time:
			key.types[i] = 's'
		default:
			return key, false
		}
	}
	return key, true
}

type prepared struct {
	stmt  *sql.Stmt
	users int
	used  uint64
}

// cacheRef is this package's part of a pool's state. It is weak because statements refer to their pool.
type cacheRef struct {
	mu    sync.Mutex
	cache weak.Pointer[cache]
}

func (r *cacheRef) get(db *sql.DB) *cache {
	r.mu.Lock()
	defer r.mu.Unlock()
	c := r.cache.Value()
	if c == nil {
		c = &cache{&statements{db: db, byKey: map[cacheKey]*prepared{}}}
		r.cache = weak.Make(c)
		// Closing writes to sockets, and a cleanup must not block.
		runtime.AddCleanup(c, func(s *statements) { go s.shrink(0) }, c.statements)
	}
	return c
}

// run runs s as a prepared statement. If ran is false, nothing was sent and
// the caller should run s the ordinary way.
func (c *cache) run(ctx context.Context, s conn.Statement) (res conn.Result, ran bool, err error) {
	i := slices.IndexFunc(s.Args, driver.IsValue)
	if i < 0 {
		i = slices.IndexFunc(s.Args, stmt.Is[int])
	}
	key, ok := keyOf(s)
	if i < 0 || !ok {
		return conn.Result{}, false, nil
	}
	w := &witness{value: stmt.Plain(s.Args[i])}
	s.Args = slices.Clone(s.Args)
	s.Args[i] = w

	p, err := c.acquire(ctx, key)
	if err == nil {
		res, err = run(ctx, p, s)
		c.release(p)
	}
	switch {
	case err == nil:
	case dialect.TooManyPrepared.Has(err):
		c.shrink(0)
		return conn.Result{}, false, nil
	case !w.read || res.Rows == 0 && unsent(dialect.MySQL, err):
		err = conn.NotSent(err)
	}
	return res, true, err
}

// witness is an argument that notes being read, which database/sql does only
// once it has a connection. A pooled statement cannot be run on a connection
// of our choosing, so nothing else tells a wait for the pool from a lost answer.
type witness struct {
	value driver.Value
	read  bool
}

func (w *witness) Value() (driver.Value, error) {
	w.read = true
	return w.value, nil
}

func (p *prepared) ExecContext(ctx context.Context, _ string, args ...any) (sql.Result, error) {
	return p.stmt.ExecContext(ctx, args...)
}

func (p *prepared) QueryContext(ctx context.Context, _ string, args ...any) (*sql.Rows, error) {
	return p.stmt.QueryContext(ctx, args...)
}

func (s *statements) acquire(ctx context.Context, key cacheKey) (*prepared, error) {
	if p := s.use(key, nil); p != nil {
		return p, nil
	}
	fresh, err := s.db.PrepareContext(ctx, key.text)
	if err != nil {
		return nil, err
	}
	p := s.use(key, fresh)
	if p.stmt != fresh {
		_ = fresh.Close() //nolint:sqlclosecheck // only if another caller was first
	}
	go s.shrink(cacheSize)
	return p, nil
}

// use returns the statement for key, storing fresh if there is none.
func (s *statements) use(key cacheKey, fresh *sql.Stmt) *prepared {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.byKey[key]
	if p == nil {
		if fresh == nil {
			return nil
		}
		p = &prepared{stmt: fresh}
		s.byKey[key] = p
	}
	s.clock++
	p.users++
	p.used = s.clock
	return p
}

func (s *statements) release(p *prepared) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p.users--
}

// shrink closes idle statements, least recently used first, until size are left.
// It waits for their connections, whose queries may be waiting for the caller's row lock.
func (s *statements) shrink(size int) {
	for p := s.evict(size); p != nil; p = s.evict(size) {
		_ = p.stmt.Close() // the server frees it with the connection at the latest
	}
}

func (s *statements) evict(size int) *prepared {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.byKey) <= size {
		return nil
	}
	var oldest *prepared
	var oldestKey cacheKey
	for key, p := range s.byKey {
		if p.users == 0 && (oldest == nil || p.used < oldest.used) {
			oldest, oldestKey = p, key
		}
	}
	delete(s.byKey, oldestKey)
	return oldest
}
