package pgxdb

import (
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rowlatch/rowlatch/internal/conn"
)

// Sharing counts the reads in batches that wait for a connection of p.
func Sharing(p *pgxpool.Pool) int {
	_, reads := conn.Part[sharing](conn.StateOf(p)).lookups.Open()
	return reads
}
