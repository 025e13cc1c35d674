package advisory

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/hold"
)

// Status describes a lock that is held or awaited.
type Status struct {
	// Name is empty if only the key is known.
	Name string
	// Key is the server's key as its functions take it: one number, two with a
	// comma between them, or the name for GET_LOCK.
	Key string
	// Holders has several members only for a shared lock.
	Holders []Party
	// Waiters has the longest waiting first.
	Waiters []Party
}

// Party is a holder of a lock or a waiter for it.
type Party struct {
	// Owner is its [Config.Owner], or else what the server knows of the client.
	Owner string
	// Session is the backend's process id or the connection id, with which an
	// operator can end it. It is 0 for a waiter of the locker that was asked.
	Session int64
	// Shared is set for a read lock.
	Shared bool
	// Since is when the hold or the wait began, or zero if that is not known.
	Since time.Time
}

// List returns the locks whose names start with prefix, of at most 512 bytes,
// sorted by name. It is a report for people and not a way to test a lock: it may
// be out of date at once.
//
// It knows all about this locker's own locks. The server knows only keys, so
// other processes publish the names of theirs, after about
// [Config.CheckInterval]. A lock whose whole name is prefix is always found.
//
//   - PostgreSQL shows every lock, but has room for some 25 names for each
//     connection, the oldest. The rest, transaction locks and those of other
//     software have no Name, and are listed only if prefix is empty.
//   - MySQL and MariaDB show names through performance_schema, which MariaDB has
//     off by default. Without it, List finds only the locks that somebody awaits.
//
// Of the callers that queue for a name within another process, one is listed.
func (l *Locker) List(ctx context.Context, prefix string) ([]Status, error) {
	if err := l.engine.Err(); err != nil {
		return nil, err
	}
	if len(prefix) > hold.MaxName {
		return nil, fmt.Errorf("rowlatch: list advisory locks: the prefix has %d bytes, and the limit is %d", len(prefix), hold.MaxName)
	}
	var list []Status
	err := l.db.Report(ctx, conn.Operation{Name: "advisory.list"}, nil, func(ctx context.Context) (err error) {
		if server, err := l.db.Server(ctx); err == nil && server.Gateway {
			return errs.Wrap("list advisory locks", errGateway)
		}
		list, err = l.list(ctx, prefix)
		return errs.Wrap("list advisory locks", err)
	})
	return list, err
}

// listing gathers what is known of each key.
type listing struct {
	scope string // the prefix of hashed keys
	byKey map[string]*Status
	ours  map[int64]bool // sessions of this locker, of which it knows more than the server

	holds, waits map[sessionKey]published // what other sessions have published
}

type sessionKey struct {
	session int64
	key     string
}

func (all listing) status(key, name string) *Status {
	s := all.byKey[key]
	if s == nil {
		s = &Status{Key: key}
		all.byKey[key] = s
	}
	s.Name = cmp.Or(s.Name, name)
	return s
}

// note records what a session has published. A wait is filed under the key at which it stands.
func (all listing) note(session int64, p published, waitsAt string) {
	if all.status(p.key, p.name); p.waiting {
		all.waits[sessionKey{session, waitsAt}] = p
	} else {
		all.holds[sessionKey{session, p.key}] = p
	}
}

// add records what the server says of a party.
func (all listing) add(key string, p Party, waiting bool) {
	switch s := all.status(key, ""); {
	case all.ours[p.Session]:
	case waiting:
		s.Waiters = append(s.Waiters, p)
	default:
		s.Holders = append(s.Holders, p)
	}
}

func (l *Locker) list(ctx context.Context, prefix string) ([]Status, error) {
	scope, err := l.connections.backend.scope(ctx, l.db)
	if err != nil {
		return nil, err
	}
	all := l.connections.listing(scope)
	if hold.CheckName(prefix) == nil {
		if key, err := l.key(prefix); err == nil { // a prefix need not be a name that Config.Keys knows
			all.status(key.text(scope), prefix)
		}
	}
	if err := l.connections.backend.list(ctx, l.db, all); err != nil {
		return nil, err
	}
	var list []Status
	queued := l.engine.Queued()
	for _, s := range all.byKey {
		if !strings.HasPrefix(s.Name, prefix) {
			continue
		}
		for _, w := range queued[s.Name] {
			s.Waiters = append(s.Waiters, Party{Owner: l.config.Owner, Shared: w.Shared, Since: w.Since})
		}
		if len(s.Holders)+len(s.Waiters) > 0 {
			slices.SortFunc(s.Holders, bySince)
			slices.SortFunc(s.Waiters, bySince)
			list = append(list, *s)
		}
	}
	slices.SortFunc(list, func(a, b Status) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Key, b.Key)) })
	return list, nil
}

func bySince(a, b Party) int { return a.Since.Compare(b.Since) }

// listing starts one from the locker's own holders and waiters.
func (cs *connections) listing(scope string) listing {
	all := listing{scope, map[string]*Status{}, map[int64]bool{}, map[sessionKey]published{}, map[sessionKey]published{}}
	cs.mu.Lock()
	defer cs.mu.Unlock()
	for _, on := range cs.all() {
		all.ours[on.id] = on.id != 0
		for key, grants := range on.held {
			for _, held := range grants {
				if held.hold == nil || held.since.IsZero() {
					continue
				}
				s := all.status(key.text(scope), held.name)
				s.Holders = append(s.Holders, Party{cs.config.Owner, on.id, held.shared, held.since})
			}
		}
	}
	for w := range cs.waiters {
		s := all.status(w.key.text(scope), w.name)
		s.Waiters = append(s.Waiters, Party{Owner: cs.config.Owner, Shared: w.shared, Since: w.since})
	}
	return all
}
