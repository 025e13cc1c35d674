package sqldb

import (
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
)

func (t mysqlTx) Spare() conn.Driver { return spare(t.on.physical) }

func (t mysqlForeign) Spare() conn.Driver { return spare(t.on.Load().physical) }

// spare returns the pool of p if that has another connection to give, or else nil.
func spare(p physical) conn.Driver {
	db := p.pool()
	if db == nil {
		return nil
	}
	if stats := db.Stats(); stats.MaxOpenConnections > 0 && stats.InUse >= stats.MaxOpenConnections {
		return nil
	}
	return mysqlPool{pool: newPool(db, dialect.MySQL), noCache: true}
}
