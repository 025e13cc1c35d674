package gorm_test

import (
	"context"
	"testing"

	"gorm.io/driver/mysql"
	"gorm.io/gorm"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/recipes/internal/recipe"
	"github.com/rowlatch/rowlatch/sqldb"
)

func TestDocs(t *testing.T) {
	target := testdb.New(t, "mysql/sql")
	ctx, pool := t.Context(), target.Pool.SQL
	open(t, mysql.New(mysql.Config{Conn: pool}), false)

	db := sqldb.Wrap(pool, rowlatch.MySQL)
	orm, err := gorm.Open(mysql.New(mysql.Config{Conn: sqldb.OpenDB(db)}))

	recipe.Check(t, err)
	opened, err := orm.DB()
	recipe.Check(t, err)
	defer opened.Close()
	for _, want := range []error{nil, rowlatch.ErrCondition} {
		entries := []Entry{{AccountID: 1, Amount: -40}, {AccountID: 1, Amount: -20}}

		accounts := rowlatch.Table{Name: "accounts"}
		err = rowlatch.InTx(ctx, rowlatch.Current(ctx, db), func(ctx context.Context, tx *rowlatch.DB) error {
			if err := orm.WithContext(ctx).CreateInBatches(entries, 100).Error; err != nil {
				return err
			}
			return accounts.Update(ctx, tx, 1, rowlatch.Add("balance", -60), rowlatch.AtLeast("balance", 60))
		})

		recipe.Is(t, err, want)
		recipe.Entries(t, target, -40, -20)
	}
}
