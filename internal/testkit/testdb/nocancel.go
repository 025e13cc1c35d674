package testdb

import (
	"context"
	"encoding/binary"
	"errors"
	"net"

	"github.com/jackc/pgx/v5"
)

// withoutCancels keeps pgx from sending cancel requests. PgBouncer 1.18 exits ("server in bad
// state: 11") if a backend is ended while one is under way, which would fail every other test.
// It still closes the server's connection when a client leaves in the middle of a query.
func withoutCancels(config *pgx.ConnConfig) {
	dial := config.DialFunc
	config.DialFunc = func(ctx context.Context, network, addr string) (net.Conn, error) {
		c, err := dial(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		return noCancel{c}, nil
	}
}

type noCancel struct{ net.Conn }

func (c noCancel) Write(p []byte) (int, error) {
	const cancelRequest = 80877102
	if len(p) >= 16 && int(binary.BigEndian.Uint32(p)) == len(p) && binary.BigEndian.Uint32(p[4:]) == cancelRequest {
		return 0, errors.New("testdb: cancel requests are not sent to PgBouncer")
	}
	return c.Conn.Write(p)
}
