package pgxdb

import "github.com/jackc/pgx/v5/pgxpool"

// Sharing counts the reads in batches that wait for a connection of p.
func Sharing(p *pgxpool.Pool) int {
	_, reads := newPool(p).lookups.Open()
	return reads
}
