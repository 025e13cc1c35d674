package migrations

import (
	"context"
	"database/sql"
	"slices"
	"time"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/schema"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// Migration is one version of rowlatch's own tables.
type Migration struct {
	Version int64
	// Name says what the version is for, such as "leases". It is empty for a
	// version that a newer release has applied.
	Name    string
	Applied bool
	// AppliedAt is in UTC, to the second. It is zero unless Applied is set.
	AppliedAt time.Time
}

// Status lists the versions of rowlatch's own tables, oldest first, and says
// which the database has. It only reads, and on a new database all are pending.
func Status(ctx context.Context, db *sql.DB, dialect rowlatch.Dialect, opts ...Option) ([]Migration, error) {
	h, o, err := open(db, dialect, opts)
	if err != nil {
		return nil, err
	}
	all, err := status(ctx, h, o)
	return all, errs.Wrap(schema.VersionTable, err)
}

func status(ctx context.Context, h *conn.Handle, o options) ([]Migration, error) {
	var all []Migration
	for _, m := range schema.Migrations(o.dialect, o.schema) {
		all = append(all, Migration{Version: m.Version, Name: m.Name})
	}
	// As a number, the time scans whatever the DSN says of times.
	b := stmt.New(o.dialect).SQL("SELECT version_id, ").Fill(o.dialect.Micros, "tstamp").SQL(" FROM ").Table(o.schema, schema.VersionTable)
	_, err := h.Read(ctx, b.SQL(" WHERE version_id > 0 ORDER BY version_id").Query(), func(r conn.Row) error {
		var version, micros int64
		if err := r.Scan(&version, &micros); err != nil {
			return err
		}
		i := slices.IndexFunc(all, func(m Migration) bool { return m.Version == version })
		if i < 0 {
			i, all = len(all), append(all, Migration{Version: version})
		}
		all[i].Applied, all[i].AppliedAt = true, time.UnixMicro(micros).UTC().Truncate(time.Second)
		return nil
	})
	if err != nil && !dialect.IsMissingTable(err) {
		return nil, err
	}
	return all, nil
}
