package conn

import (
	"context"
	"sync"
	"time"
)

// When a context ends during a statement, pgx sends one cancel request, and waits up to 15 s for the server to close the connection.
// The request takes another socket, and PostgreSQL drops one that comes before its statement. That statement
// would then wait for its row with no end, and keep its transaction's locks. So the request is repeated.

// Canceller is a *pgconn.PgConn.
type Canceller interface {
	CancelRequest(context.Context) error
	CleanupDone() chan struct{}
}

// insisting has the Cancellers for which [Insist] is at work.
var insisting sync.Map

// Insist repeats the cancel request of a connection that pgx has given up, until pgx has finished with it. It does not block.
func Insist(c Canceller) {
	if _, already := insisting.LoadOrStore(c, true); already {
		return
	}
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		<-c.CleanupDone()
		stop()
	}()
	go func() {
		defer insisting.Delete(c)
		for pause := 500 * time.Millisecond; ctx.Err() == nil; pause *= 2 {
			select {
			case <-ctx.Done():
			case <-time.After(pause):
				_ = c.CancelRequest(ctx) // the server answers nothing either way
			}
		}
	}()
}
