//go:build cgo

package gorm_test

import (
	"database/sql"
	"testing"

	"gorm.io/driver/sqlite"

	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/recipes/internal/recipe"
	"github.com/rowlatch/rowlatch/sqldb"
)

func TestGORMsOwnSQLiteDriverNamesDuplicates(t *testing.T) {
	db := testdb.New(t, "sqlite/sql")
	pool, err := sql.Open(sqlite.DriverName, db.Database)
	recipe.Check(t, err)
	defer pool.Close()
	recipe.NamesDuplicates(t, db, sqldb.Wrap(pool, db.Dialect))
}
