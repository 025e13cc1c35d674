package advisory

import (
	"context"
	"time"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dedicated"
	"github.com/rowlatch/rowlatch/internal/dialect"
)

// backend is how one dialect keeps advisory locks.
type backend struct {
	// hash returns the key of a name for which the user gives none.
	hash func(name string) Key
	// check refuses a user's key that the server cannot lock.
	check func(Key) error
	// open prepares a connection, or refuses a server on which a lock would exclude nobody.
	open func(context.Context, *dedicated.Conn, Config) (session, error)
	// scope returns the prefix of hashed keys, and list adds to a listing what the server knows.
	scope func(context.Context, *conn.Handle) (string, error)
	list  func(context.Context, *conn.Handle, listing) error
}

// backendFor returns nil for a dialect that has no advisory locks.
func backendFor(d *dialect.Dialect) *backend { return dialect.Pick(d, &postgres, &mysql, nil) }

// key returns what to lock for name, for which the user gave k.
func (b *backend) key(k Key, name string) (Key, error) {
	if k == (Key{}) {
		return b.hash(name), nil
	}
	return k, b.check(k)
}

// session is a backend on one connection. After any error the connection is in
// doubt, and is destroyed.
type session interface {
	// id is the server's number for the connection.
	id() int64
	// run carries out tries and unlocks in order, in one statement, and gives an answer for each.
	run(ctx context.Context, requests []*request) ([]bool, error)
	// wait queues for a lock until the given time at the latest. Unless it reports
	// true, the session holds nothing afterwards.
	wait(ctx context.Context, t target, until time.Time) (bool, error)
	// check shows that the session lives, and publishes the notices for List.
	check(ctx context.Context, notices []notice) error
}
