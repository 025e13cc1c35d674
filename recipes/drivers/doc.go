// Package drivers tests rowlatch on the PostgreSQL drivers that show less than pgx does: lib/pq and bun's pgdriver.
package drivers
