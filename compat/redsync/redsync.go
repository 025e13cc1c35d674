package redsync

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"log/slog"
	random "math/rand/v2"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/lease/byvalue"
)

// Config configures [New]. Its zero value is good.
type Config struct {
	// Schema is where migrations.Up put the tables, if not in the default schema.
	Schema string

	// Owner names this process in the list of leases. The default is host:pid.
	Owner string

	// MaxConns caps the connections that take and release locks, as in
	// lease.Config. The default is 3.
	MaxConns int

	// Also takes the Redis lock of the same name before ours, during a rolling
	// deploy. It is as in lease.Config. Its unlock is called when our lock is
	// released or has expired. Once it calls lost, our lock counts as lost too.
	Also func(ctx context.Context, name string, lost func(cause error)) (unlock func(context.Context) error, err error)

	// Logger is told of trouble in the background. The default is silence.
	Logger *slog.Logger

	// NoPrune keeps the rows of free names, which otherwise go within seconds. It is as in lease.Config.
	NoPrune bool
}

// Redsync makes mutexes. It is safe for concurrent use and needs no closing.
type Redsync struct{ client *byvalue.Client }

// New returns a Redsync on db, which must be a pool. It does no I/O. If db or
// config is bad, every call that needs the server returns an error that says why.
func New(db *rowlatch.DB, config Config) *Redsync {
	return &Redsync{byvalue.New(db, byvalue.Config(config))}
}

// NewMutex returns an unlocked mutex. Its name must be 1 to 512 bytes of UTF-8
// with no NUL.
func (r *Redsync) NewMutex(name string, options ...Option) *Mutex {
	m := &Mutex{
		client: r.client, name: name,
		expiry: 8 * time.Second, tries: 32, delay: randomDelay,
		driftFactor: 0.01, timeoutFactor: 0.05, newValue: randomValue,
	}
	for _, option := range options {
		if option != nil {
			option.Apply(m)
		}
	}
	m.lock = m.client.ByValue(m.request(m.value))
	return m
}

// CloseIdleConnections closes now the connections that would close after a few
// idle seconds, for a test that looks for leaks. It waits for the requests under
// way and releases no lock. r remains usable.
func (r *Redsync) CloseIdleConnections() { r.client.CloseIdle() }

func randomDelay(int) time.Duration { return time.Duration(50+random.IntN(200)) * time.Millisecond }

func randomValue() (string, error) {
	var value [16]byte
	_, err := rand.Read(value[:])
	return base64.StdEncoding.EncodeToString(value[:]), err
}
