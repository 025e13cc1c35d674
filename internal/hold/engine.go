// Package hold is the life of a held lock, for advisory and lease. It does all that
// is the same for both: names, the order of callers within the process, Also,
// limits, loss and release. A backend supplies the step that asks the server.
package hold

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strconv"
	"sync"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/keyqueue"
	"github.com/rowlatch/rowlatch/internal/usercode"
)

// Config configures an [Engine].
type Config struct {
	Package string       // "advisory" or "lease", for the observer and the log
	DB      *conn.Handle // its observer is told of waits and holds
	MaxHeld int          // the most names held or being asked of the server; 0 is no limit
	Also    Also         // optional
	Logger  *slog.Logger // optional
	// Unguarded is set if a write cannot test these locks. See [conn.Unguarded].
	Unguarded bool
}

// Engine is the shared part of one locker.
type Engine struct {
	// Log takes background trouble. It is never nil, and never panics.
	Log *slog.Logger

	config         Config
	lockOp, holdOp string
	queue          keyqueue.Queue[queueKey, streak]

	mu     sync.Mutex
	closed error              // set by Close
	holds  map[*Hold]struct{} // from the request to the end of the release
	held   int
}

// New returns an engine. It starts nothing.
func New(config Config) *Engine {
	return &Engine{
		Log:    usercode.Logger(config.Logger),
		config: config,
		lockOp: config.Package + ".lock",
		holdOp: config.Package + ".hold",
		holds:  map[*Hold]struct{}{},
	}
}

// DefaultOwner names this process as host:pid.
func DefaultOwner() string {
	host, _ := os.Hostname() // the pid alone is still of use
	return host + ":" + strconv.Itoa(os.Getpid())
}

// Err returns [errs.ErrClosed] once Close has been called.
func (e *Engine) Err() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.closed
}

// Idle reports whether the engine remembers no name and no hold.
func (e *Engine) Idle() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return len(e.holds) == 0 && e.held == 0 && len(e.queue.Lines()) == 0
}

func (e *Engine) register(h *Hold) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed == nil {
		e.holds[h] = struct{}{}
	}
	return e.closed
}

// ErrFull begins the failure of a call that would pass [Config.MaxHeld].
var ErrFull = errors.New("this locker already holds or awaits")

// count charges n more names to h.
func (e *Engine) count(h *Hold, n int) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if most := e.config.MaxHeld; most > 0 && e.held+n > most {
		return fmt.Errorf("%w %d locks, and %s.Config.MaxHeld is %d", ErrFull, e.held, e.config.Package, most)
	}
	e.held += n
	h.counted += n
	return nil
}

// forget comes before h leaves its queues, so that its successor finds room.
func (e *Engine) forget(h *Hold) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.held -= h.counted
	delete(e.holds, h)
}
