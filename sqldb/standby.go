package sqldb

import "github.com/rowlatch/rowlatch/internal/conn"

// watchStandby is [conn.WatchStandby] for a connection that the caller has to itself.
func watchStandby(p physical) conn.StandbyWatch {
	return conn.WatchStandby(p.state(), func() any { return p.pgConn() })
}
