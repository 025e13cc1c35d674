//go:build cgo

package gorm_test

import (
	"testing"

	"gorm.io/driver/sqlite"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/recipes/internal/recipe"
	"github.com/rowlatch/rowlatch/sqldb"
)

// Left to itself, GORM opens SQLite with mattn/go-sqlite3.
func TestGORMsOwnSQLiteDriver(t *testing.T) {
	db := testdb.New(t, "sqlite/sql")
	orm := open(t, sqlite.Open(db.Database), false)
	pool, err := orm.DB()
	recipe.Check(t, err)
	defer pool.Close()
	recipe.Joins(t, db, transact(orm, rowlatch.SQLite))
	recipe.Is(t, accounts.Insert(t.Context(), sqldb.Wrap(pool, rowlatch.SQLite), rowlatch.Set("id", 1)), rowlatch.ErrExists)
}
