package optimistic

import (
	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/conn"
)

// Queued counts the calls and batches that hold or await a row's queue on db's pool.
func Queued(db *rowlatch.DB) (n int) {
	for _, waiters := range conn.Part[rowQueue]((*conn.Handle)(db).Pool().State()).Lines() {
		n += 1 + len(waiters)
	}
	return n
}

// Waiting counts the calls that no batch has taken, and the rows that have an open batch.
func (s *Store[T]) Waiting() (calls, rows int) {
	if s.batches != nil {
		rows, calls = s.batches.Open()
	}
	return calls, rows
}
