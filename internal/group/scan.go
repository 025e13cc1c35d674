package group

import (
	"errors"
	"sync"

	"github.com/rowlatch/rowlatch/internal/conn"
)

// Scan lets a runner scan rows into a caller's variables, until that caller returns.
type Scan struct {
	Each func(conn.Row) error

	mu     sync.Mutex // held while a row is scanned
	closed bool
}

var errScanPanicked = errors.New("a Scanner panicked")

// Row calls Each unless s is closed. It keeps a panic from unwinding through the driver, which would cost the connection.
func (s *Scan) Row(row conn.Row) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer func() {
		if recover() != nil {
			err = errScanPanicked
		}
	}()
	if s.closed {
		return nil
	}
	return s.Each(row)
}

// Close returns once the caller's variables will be left alone.
func (s *Scan) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
}
