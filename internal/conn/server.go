package conn

import (
	"context"
	"database/sql"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// How long an answer is kept: as a rule, for a [dialect.Server.Volatile], and by [Handle.ServerNow].
const usualAge, volatileAge, recentAge = 30 * time.Second, 100 * time.Millisecond, time.Second

// probe keeps a server's last answer.
type probe struct{ last atomic.Pointer[answer] }

type answer struct {
	dialect.Server
	asked   time.Time
	claimed atomic.Bool // a caller has set out to replace it
}

// serves reports whether a caller can do with a. Once that is older than age one
// caller asks again, and the others go on with it for as long again.
func (a *answer) serves(age time.Duration) bool {
	since := time.Since(a.asked)
	return since < age || since < 2*age && !a.claimed.CompareAndSwap(false, true)
}

// Server says what the server is. The answer is kept with the pool, and asked for again
// from time to time: a cluster can change its mode, and an address its server.
func (h *Handle) Server(ctx context.Context) (dialect.Server, error) {
	return h.server(ctx, usualAge, volatileAge)
}

// ServerNow is [Handle.Server] for whatever grants or holds a lock. It asks afresh
// if the server could have become one of several primaries.
func (h *Handle) ServerNow(ctx context.Context) (dialect.Server, error) {
	return h.server(ctx, recentAge, 0)
}

func (h *Handle) server(ctx context.Context, age, ifVolatile time.Duration) (dialect.Server, error) {
	kept := h.probe()
	if last := kept.last.Load(); last != nil {
		if last.Volatile {
			age = ifVolatile
		}
		if last.serves(age) {
			return last.Server, nil
		}
	}
	asked := time.Now()
	server, err := h.Unhooked().Aside().ask(ctx)
	// What a user has set on one connection says nothing of the rest of its pool.
	if err == nil && (!server.HasRefusals() || h.Pool() != nil || h.dedicated) {
		kept.last.Store(&answer{Server: server, asked: asked})
	}
	return server, err
}

func (h *Handle) ask(ctx context.Context) (s dialect.Server, _ error) {
	vars := map[string]string{}
	for _, p := range h.dialect.Probes {
		if p.Needed != nil && !p.Needed(vars) {
			continue
		}
		if _, err := h.run(ctx, StepRead, Statement{Query: stmt.Text(p.SQL), Each: into(vars, p), Probes: true}); err != nil {
			return dialect.Server{}, err
		}
		if s = h.dialect.Recognise(vars); s.Known {
			return s, nil
		}
	}
	for _, t := range s.Trials {
		var got any
		_, err := h.Read(ctx, stmt.Text(t.SQL, t.Args...), Into(&got))
		if err != nil && (t.Unreadable == "" || !strings.Contains(err.Error(), t.Unreadable)) {
			return dialect.Server{}, err
		}
		if err != nil || !t.Passes(got) {
			s.Fail(t)
		}
	}
	return s, nil
}

// Check asks what the server is, and returns the verdict of a method such as [dialect.Server.CheckWrites].
func (h *Handle) Check(ctx context.Context, verdict func(dialect.Server) error) error {
	server, err := h.Server(ctx)
	if err != nil {
		return err
	}
	return verdict(server)
}

// readVaried is [Handle.Read] where a session's settings can make a read untrue.
func (h *Handle) readVaried(ctx context.Context, s Statement) (res Result, err error) {
	if known := h.state.server.last.Load(); known != nil && known.DirtyReads && h.Pool() != nil {
		// A version that was read before its rollback would pass for that of the next writer.
		res, err = h.readCommitted(ctx, known.Server, s)
	} else {
		res, err = h.run(ctx, StepRead, s)
	}
	if err != nil || res.Rows < dialect.LeastRowLimit {
		return res, err
	}
	server, err := h.Server(ctx)
	if err == nil && res.Rows == server.RowLimit {
		err = dialect.Unfit("sql_select_limit may have cut an answer short at %d rows; put sql_select_limit=DEFAULT in the DSN", res.Rows)
	}
	return res, err
}

func (h *Handle) readCommitted(ctx context.Context, server dialect.Server, s Statement) (Result, error) {
	tx, err := h.begin(ctx, server, sql.LevelReadCommitted, TxOptions{})
	if err != nil {
		return Result{}, annotate(ctx, err)
	}
	defer rollback(ctx, tx)
	return h.on(tx, nil).run(ctx, StepRead, s)
}

// probe returns where h's answer is kept. A wrapped connection or transaction shares its pool's, if its adapter can find that.
func (h *Handle) probe() *probe {
	if h.dedicated {
		return &h.state.dedicatedServer
	}
	for on := h; on != nil; on = on.origin {
		if d, ok := on.driver.(interface{ PoolState() *State }); ok {
			if s := d.PoolState(); s != nil {
				return &s.server
			}
		}
	}
	return &h.state.server
}

// Variables runs a query whose rows are names and their values.
func Variables(ctx context.Context, h *Handle, q stmt.Query) (map[string]string, error) {
	vars := map[string]string{}
	_, err := h.Read(ctx, q, into(vars, dialect.Probe{}))
	return vars, err
}

// into scans the rows of p.
func into(vars map[string]string, p dialect.Probe) func(Row) error {
	return func(r Row) error {
		name, value := p.Name, sql.NullString{}
		targets := []any{&name, &value}
		if p.Name != "" {
			targets = targets[1:]
		}
		for range p.Extra {
			targets = append(targets, new(sql.NullString))
		}
		err := r.Scan(targets...)
		vars[p.Prefix+name] = value.String
		return err
	}
}
