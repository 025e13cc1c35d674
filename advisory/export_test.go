package advisory

import (
	"errors"

	"github.com/rowlatch/rowlatch/internal/hold"
)

func (l *Locker) Engine() *hold.Engine { return l.engine }

// Links counts the locker's connections.
func (l *Locker) Links() int {
	l.connections.mu.Lock()
	defer l.connections.mu.Unlock()
	return len(l.connections.all())
}

// Queued counts the requests that wait for a connection.
func (l *Locker) Queued() int {
	_, requests := l.connections.requests.Open()
	return requests
}

// BreakTurnstile fails the common connection if that holds a turnstile and has no
// request for a caller to see fail. It reports whether it did.
func (l *Locker) BreakTurnstile() bool {
	l.connections.mu.Lock()
	defer l.connections.mu.Unlock()
	common := l.connections.common
	if common == nil || len(common.batches) > 0 || common.sent != nil {
		return false
	}
	for _, grants := range common.held {
		if grants[0].awaits != nil {
			common.failLocked(brokenError{errors.New("broken by a test")})
			return true
		}
	}
	return false
}
