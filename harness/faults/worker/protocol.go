// Package worker is the process that the fault suite runs several copies of. It uses only
// rowlatch's public API, takes commands on standard input and reports on standard output.
package worker

import (
	"time"

	"github.com/rowlatch/rowlatch/harness/faults/history"
)

// EnvVar holds a [Config] as JSON. A process that has it is a worker: see [Main].
const EnvVar = "ROWLATCH_FAULT_WORKER"

// callTimeout bounds each call.
const callTimeout = 15 * time.Second

// Timing sets the pace of a run.
type Timing struct {
	// Period is how often each client starts a call. All of a workload's clients, in every
	// process, start at the same instant, so that they race however light the load.
	Period time.Duration
	// TTL is the life of a lease or a Redis lock that is not renewed, in whole seconds. It is
	// kept short so that a fault can outlast it.
	TTL time.Duration
}

// SessionTimeout is how long the server keeps the advisory locks of a holder that says nothing.
func (t Timing) SessionTimeout() time.Duration { return t.TTL + time.Second }

// CheckInterval is how often an advisory lock's session is checked.
func (t Timing) CheckInterval() time.Duration { return t.TTL / 4 }

// Adapter says how a worker reaches the database.
type Adapter string

// The adapters.
const (
	Pgx        Adapter = "pgxdb"
	SQLPgx     Adapter = "sqldb/pgx"
	SQLOverPgx Adapter = "sqldb/pgxpool" // stdlib.OpenDBFromPool
	SQLMySQL   Adapter = "sqldb/mysql"
)

// Setup is how an application has configured its pool and its lockers. The zero Setup is the default.
type Setup struct {
	Adapter  Adapter // on PostgreSQL, the default goes by the worker and the seed
	Params   string  // for the DSN
	PoolSize int
	// CancelRequests has pgx send a cancel request when a context ends, and wait for the answer.
	CancelRequests bool
	// SchemaByHook has only a hook of the PostgreSQL pool put the tables' schema on the search path.
	SchemaByHook bool
	// Callbacks installs an observer, a logger and Also.
	Callbacks bool
}

// Config describes one worker process.
type Config struct {
	Index     int // kept by the process that replaces a killed one
	Serial    int // unique among a run's processes, from 1
	Seed      uint64
	DSN       string
	Members   []string // if set, connections go to the one of these addresses that takes writes, and not to the DSN's
	Redis     string   // the address, if a workload needs it
	Workloads []string
	Refused   []string // the workloads that stop at their first errors.ErrUnsupported
	Setup
	Timing
}

// Command is a line of a worker's input.
type Command string

// The commands. A worker whose input closes exits at once.
const (
	Stall    Command = "stall"     // the next holder of each lock waits between its read and its write
	Resume   Command = "resume"    // ends Stall
	Hurry    Command = "hurry"     // calls get deadlines of a few milliseconds
	CutClose Command = "cut-close" // calls get about as long as they need, or less
	GiveUp   Command = "give-up"   // calls get 50 to 250 ms, but only half of those for a shared name's lock
	Relax    Command = "relax"     // ends Hurry, CutClose and GiveUp
	Panic    Command = "panic"     // the user's code panics at random
	Calm     Command = "calm"      // ends Panic
	Rest     Command = "rest"      // finish the calls under way, and report Idle
	Work     Command = "work"      // ends Rest
	Stop     Command = "stop"      // Rest, for good
	Exit     Command = "exit"      // after Stop: close everything, and fail if anything is left
)

// Event is a line of a worker's output, as JSON. One field is set.
type Event struct {
	Op       *history.Op `json:",omitzero"` // replaces any earlier report with its ID
	Stalled  string      `json:",omitzero"` // a workload whose holder is waiting for Resume
	Panicked Site        `json:",omitzero"`
	Idle     bool        `json:",omitzero"`
}
