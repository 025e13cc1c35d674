package bun_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/uptrace/bun"
	"github.com/uptrace/bun/dialect/mysqldialect"
	"github.com/uptrace/bun/dialect/pgdialect"
	"github.com/uptrace/bun/dialect/sqlitedialect"
	"github.com/uptrace/bun/schema"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/recipes/internal/recipe"
	"github.com/rowlatch/rowlatch/sqldb"
)

func TestMain(m *testing.M) { testdb.Main(m) }

type Account struct {
	bun.BaseModel `bun:"table:accounts,alias:a"`

	ID        int64  `bun:",pk,autoincrement"`
	Name      string `bun:"owner,notnull"`
	Balance   int64
	Note      string `bun:",nullzero"`
	Tags      []string
	Settings  map[string]string
	CreatedAt time.Time `bun:",nullzero,notnull,default:current_timestamp"`
	DeletedAt time.Time `bun:",soft_delete,nullzero"`
	Entries   []*Entry  `bun:"rel:has-many,join:id=account_id"`
	Version   int64     `bun:",notnull,default:1"`
}

type Entry struct {
	bun.BaseModel `bun:"table:entries"`

	ID        int64 `bun:",pk,autoincrement"`
	AccountID int64
	Amount    int64
}

var accounts = rowlatch.Table{Name: "accounts", Version: "version", Scope: []rowlatch.Clause{rowlatch.IsNull("deleted_at")}}

func each(t *testing.T, on recipe.Pool, test func(t *testing.T, db *testdb.Target, orm *bun.DB), filters ...testdb.Filter) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		test(t, db, setUp(t, bun.NewDB(on(t, db), map[rowlatch.Dialect]schema.Dialect{
			rowlatch.Postgres: pgdialect.New(), rowlatch.MySQL: mysqldialect.New(), rowlatch.SQLite: sqlitedialect.New(),
		}[db.Dialect])))
	}, append(filters, testdb.Only(testdb.AdapterSQL))...)
}

func setUp(t *testing.T, orm *bun.DB) *bun.DB {
	recipe.Check(t, orm.ResetModel(t.Context(), (*Account)(nil), (*Entry)(nil)))
	_, err := orm.NewInsert().Model(&Account{Name: "a", Balance: 100, Tags: []string{"x"}, Settings: map[string]string{"k": "v"}}).Exec(t.Context())
	recipe.Check(t, err)
	return orm
}

func transact(orm bun.IDB, dialect rowlatch.Dialect) recipe.Transact {
	return func(ctx context.Context, work recipe.Work) error {
		return orm.RunInTx(ctx, nil, func(ctx context.Context, tx bun.Tx) error {
			if _, err := tx.NewInsert().Model(&Entry{AccountID: 1, Amount: -30}).Exec(ctx); err != nil {
				return err
			}
			return work(ctx, sqldb.WrapTx(tx, dialect))
		})
	}
}

func TestTransaction(t *testing.T) {
	each(t, recipe.Plain, func(t *testing.T, db *testdb.Target, orm *bun.DB) { recipe.Joins(t, db, transact(orm, db.Dialect)) })
}

func TestNestedTransaction(t *testing.T) {
	each(t, recipe.Plain, func(t *testing.T, db *testdb.Target, orm *bun.DB) {
		errAbort := errors.New("abort")
		recipe.Check(t, orm.RunInTx(t.Context(), nil, func(ctx context.Context, tx bun.Tx) error {
			recipe.Is(t, transact(tx, db.Dialect)(ctx, func(ctx context.Context, tx *rowlatch.DB) error {
				recipe.Check(t, recipe.Withdraw(ctx, tx))
				return errAbort
			}), errAbort)
			return transact(tx, db.Dialect)(ctx, recipe.Withdraw)
		}))
		recipe.Same(t, "balance", recipe.Balance(t, db), 70)
	})
}

// bun takes every ? for a placeholder, also the one in this column's name.
func TestArgumentsAreNotInterpolated(t *testing.T) {
	each(t, recipe.Plain, func(t *testing.T, db *testdb.Target, orm *bun.DB) {
		_, err := db.SQL.Exec(`ALTER TABLE accounts ADD COLUMN ` + db.Quote("why?") + ` TEXT`)
		recipe.Check(t, err)
		recipe.Check(t, orm.RunInTx(t.Context(), nil, func(ctx context.Context, tx bun.Tx) error {
			for _, tx := range []sqldb.Tx{tx, &tx, bun.IDB(tx)} {
				var got string
				recipe.Check(t, accounts.Update(ctx, sqldb.WrapTx(tx, db.Dialect), 1, rowlatch.Set("why?", recipe.Text), rowlatch.Returning("why?", &got)))
				recipe.Same(t, "text", got, recipe.Text)
			}
			return nil
		}))
		if err := recipe.Withdraw(t.Context(), sqldb.WrapTx(orm, db.Dialect)); err == nil {
			t.Error("WrapTx took a *bun.DB for a transaction")
		}
	})
}

func TestModel(t *testing.T) { each(t, recipe.Following, checkModel) }

func checkModel(t *testing.T, target *testdb.Target, orm *bun.DB) {
	ctx, db := t.Context(), sqldb.Wrap(orm.DB, target.Dialect)
	store := recipe.Store[Account](t, accounts)
	find := func(id int64, relations ...string) (a Account) {
		query := orm.NewSelect().Model(&a).Where("id = ?", id)
		for _, name := range relations {
			query.Relation(name)
		}
		recipe.Check(t, query.Scan(ctx))
		return a
	}

	first, err := store.Get(ctx, db, 1)
	recipe.Check(t, err)
	recipe.Same(t, "bun's row, read by rowlatch", first, find(1))

	second := Account{Name: recipe.Text, Note: "n", Tags: []string{"y"}, Settings: map[string]string{"a": "?"}}
	recipe.Check(t, store.Insert(ctx, db, &second))
	recipe.Same(t, "rowlatch's row, read by bun", find(second.ID), second)

	recipe.Check(t, transact(orm, target.Dialect)(ctx, recipe.Withdraw))
	loaded := find(1, "Entries")
	loaded.Settings["k"] = "w"
	recipe.Check(t, store.Save(ctx, db, &loaded))
	recipe.Same(t, "the saved row, with its relation", loaded, find(1, "Entries"))
	recipe.Same(t, "settings", loaded.Settings["k"], "w")

	second.Note = ""
	recipe.Check(t, store.Save(ctx, db, &second))
	recipe.Same(t, "NULL notes", target.Int(t, `SELECT COUNT(*) FROM accounts WHERE note IS NULL`), 2)

	_, err = orm.NewDelete().Model(&second).WherePK().Exec(ctx)
	recipe.Check(t, err)
	_, err = store.Get(ctx, db, second.ID)
	recipe.Is(t, err, rowlatch.ErrNotFound)
}
