package conn

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"weak"

	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// State is all that rowlatch keeps for one pool, whichever handle it is reached
// through. Each package has its part under a type of its own: see [Part].
//
// It is freed with the pool. So a part must not refer to the pool, or to a handle
// on it, except weakly or for a bounded time after a call.
type State struct {
	parts  sync.Map // by a nil *T, the *T
	server atomic.Pointer[dialect.Server]
}

// states has the State of each pool, by a weak pointer to the pool.
var states sync.Map

// StateOf returns the State of a driver's pool.
func StateOf[P any](pool *P) *State {
	key := weak.Make(pool)
	s, known := states.Load(key)
	if !known {
		if s, known = states.LoadOrStore(key, new(State)); !known {
			runtime.AddCleanup(pool, func(key weak.Pointer[P]) { states.Delete(key) }, key)
		}
	}
	return s.(*State)
}

// Part returns the T that s keeps, which starts as the zero T.
func Part[T any](s *State) *T {
	var key *T
	part, known := s.parts.Load(key)
	if !known {
		part, _ = s.parts.LoadOrStore(key, new(T))
	}
	return part.(*T)
}

// Server asks the server what it is, once for a pool, if the dialect leaves that open.
func (h *Handle) Server(ctx context.Context) (dialect.Server, error) {
	if h.dialect.ProbeSQL == "" {
		return dialect.Server{}, nil
	}
	if known := h.state.server.Load(); known != nil {
		return *known, nil
	}
	vars, err := Variables(ctx, h, stmt.Text(h.dialect.ProbeSQL))
	if err != nil {
		return dialect.Server{}, err
	}
	s := dialect.Recognise(vars)
	h.state.server.Store(&s)
	return s, nil
}

// Variables runs a query whose rows are names and their values.
func Variables(ctx context.Context, h *Handle, q stmt.Query) (map[string]string, error) {
	vars := map[string]string{}
	_, err := h.Read(ctx, q, func(r Row) error {
		var name, value string
		err := r.Scan(&name, &value)
		vars[name] = value
		return err
	})
	return vars, err
}
