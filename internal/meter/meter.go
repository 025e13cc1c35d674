package meter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/group"
	"github.com/rowlatch/rowlatch/internal/keyqueue"
	"github.com/rowlatch/rowlatch/internal/prune"
	"github.com/rowlatch/rowlatch/internal/schema"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// MaxKey is the most bytes in a key.
const MaxKey = 512

// Config configures a [Meter]. Its fields are those of ratelimit.Config.
type Config struct {
	Schema   string
	Volatile bool
	NoPrune  bool
}

// Meter decides the calls on one table. It has goroutines only while it has calls.
type Meter struct {
	*common
	db       *conn.Handle
	sql      *backend
	table    string // as SQL has it
	shown    string // as an observer does
	volatile bool
	noPrune  bool
	rows     prune.Table
	texts    sync.Map // PostgreSQL statements, by their templates
}

// common is shared by the meters of one pool and schema, so that it makes no difference how many there are.
type common struct {
	groups    group.Group[lane, *pending]
	turns     keyqueue.Queue[lane, struct{}]
	seats     keyqueue.Queue[bench, struct{}]
	waiters   keyqueue.Queue[Call, struct{}]
	exhausted exhausted
	suspects  suspects
	isolated  atomic.Pointer[time.Time] // when a lone statement last seemed to run above READ COMMITTED
}

// commons is this package's part of a pool's state.
type commons struct{ bySchema sync.Map }

// New returns a meter on h, which must be a pool. It does no I/O.
func New(h *conn.Handle, c Config) (*Meter, error) {
	if err := h.Err(); err != nil {
		return nil, err
	}
	if h.Pool() == nil {
		return nil, errors.New("rowlatch: rate limits need a pool, not a single connection or a transaction")
	}
	d := h.Dialect()
	if err := d.CheckName(c.Schema); c.Schema != "" && err != nil {
		return nil, errs.Wrap("Config.Schema", err)
	}
	table := stmt.Table{Schema: c.Schema, Name: schema.LimitsTable}
	fresh := &common{suspects: suspects{until: map[string]time.Time{}}}
	fresh.groups.Limit = batchWeight
	shared, _ := conn.Part[commons](h.Pool().State()).bySchema.LoadOrStore(c.Schema, fresh)
	sql := dialect.Pick(d, &postgres, &mysql, &sqlite)
	return &Meter{
		rows:   prune.Table{Schema: c.Schema, Name: schema.LimitsTable, Key: []string{"limit_key"}, Lasts: sql.lasts},
		common: shared.(*common), db: h, sql: sql, volatile: c.Volatile, noPrune: c.NoPrune,
		table: d.Quote(c.Schema, schema.LimitsTable), shown: table.String(),
	}, nil
}

var opNames = [...]string{
	Take: "ratelimit.allow", TakeUpTo: "ratelimit.allow", Peek: "ratelimit.peek", Glance: "ratelimit.peek",
	Give: "ratelimit.refund", Reset: "ratelimit.reset",
}

// refusal is the name under which observers are told of a call that was not allowed.
const refusal = "limit"

// Do carries out c. With an error, the verdict is the zero one.
func (m *Meter) Do(ctx context.Context, c Call) (v Verdict, err error) {
	err = m.report(ctx, opNames[c.Op], c.Key, func(ctx context.Context, out *conn.Outcome) (err error) {
		if v, err = m.do(ctx, c, out); err == nil && !v.Allowed && c.takes() {
			out.Guard = refusal
		}
		return err
	})
	return v, err
}

// Prune deletes the rows of the keys that are full again, and returns how many those were.
func (m *Meter) Prune(ctx context.Context) (n int64, err error) {
	const name = "ratelimit.prune"
	err = m.db.Report(ctx, conn.Operation{Name: name, Table: m.shown}, nil, func(ctx context.Context) error {
		n, err = m.rows.Prune(ctx, m.db)
		return errs.Wrap(name, err)
	})
	return n, err
}

// report runs fn as one operation. Neither the observer nor an error is told the key, which is often a person's address.
func (m *Meter) report(ctx context.Context, name, key string, fn func(context.Context, *conn.Outcome) error) error {
	switch {
	case key == "":
		return fmt.Errorf("rowlatch: %s: the key is empty", name)
	case len(key) > MaxKey:
		return fmt.Errorf("rowlatch: %s: the key has %d bytes, and the limit is %d", name, len(key), MaxKey)
	}
	out := &conn.Outcome{Attempts: 1}
	return m.db.Report(ctx, conn.Operation{Name: name, Table: m.shown}, out, func(ctx context.Context) error {
		if err := fn(ctx, out); err != nil {
			return errs.Wrap(name, schema.Explain(err))
		}
		return nil
	})
}

// personal reports whether each caller's context may lead to a table of its own, so that calls can share nothing.
func (m *Meter) personal(ctx context.Context) (bool, error) {
	if m.rows.Schema != "" {
		return false, nil
	}
	return m.db.HeedsContext(ctx)
}

func (m *Meter) do(ctx context.Context, c Call, out *conn.Outcome) (Verdict, error) {
	if ctx.Err() != nil {
		return Verdict{}, conn.Cancelled(ctx)
	}
	if !m.db.Dialect().RowLocks && !c.peeks() && conn.Inside(ctx, m.db) {
		return Verdict{}, errs.Unsupported("on %s a decision would wait for the transaction that its context is in: decide before that begins", m.db.Dialect().Name)
	}
	v, belief := m.exhausted.judge(c)
	if belief == sure {
		return v, nil
	}
	server, err := m.db.Server(ctx)
	if err != nil {
		return Verdict{}, err
	}
	if err := cmp.Or(server.CheckWrites(), server.CheckLocks()); err != nil {
		return Verdict{}, err
	}
	personal, err := m.personal(ctx)
	if err != nil {
		return Verdict{}, err
	}
	after := func() {}
	if !m.noPrune {
		after = m.rows.Used(ctx, m.db)
	}
	if c.peeks() || belief == likely {
		if v, err = m.ask(ctx, c, out, personal, true); err != nil || c.peeks() || !v.Allowed {
			return v, err
		}
	}
	if v, err = m.ask(ctx, c, out, personal, false); err == nil {
		after()
	}
	return v, err
}

// ask sends c in a batch if it can, and else by itself.
func (m *Meter) ask(ctx context.Context, c Call, out *conn.Outcome, personal, looks bool) (Verdict, error) {
	var p *pending
	err := group.ErrEjected
	if !personal && !m.db.Hooked() && !m.db.Awaited(ctx) {
		p, err = m.share(ctx, c, looks)
	}
	for errors.Is(err, group.ErrEjected) || !looks && m.stalled(err) {
		p = &pending{Call: c}
		keys, asked := byKey([]*pending{p}), time.Now()
		if err = m.send(ctx, keys, looks); !personal {
			m.exhausted.note(keys, asked)
		}
	}
	if err != nil {
		return Verdict{}, err
	}
	out.Group = p.company
	return p.verdict, nil
}
