package gorm_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
	"gorm.io/driver/mysql"
	"gorm.io/driver/postgres"
	"gorm.io/driver/sqlite"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/optimistic"
	"github.com/rowlatch/rowlatch/recipes/internal/recipe"
	"github.com/rowlatch/rowlatch/sqldb"
)

func TestMain(m *testing.M) {
	// GORM's statement cache starts a goroutine that nothing stops.
	testdb.Main(m, goleak.IgnoreAnyFunction("gorm.io/gorm/internal/lru.NewLRU[...].func1"))
}

type Account struct {
	gorm.Model
	Owner     string
	Balance   int64
	Plan      string   `gorm:"column:tier;default:free"`
	Tags      []string `gorm:"serializer:json"`
	Address   Address  `gorm:"embedded;embeddedPrefix:address_"`
	CompanyID *uint
	Company   *Company
	Entries   []Entry
	Version   int64 `gorm:"not null;default:1"`
}

type Address struct{ City string }

type Company struct {
	ID   uint
	Name string
}

type Entry struct {
	ID        uint
	AccountID uint
	Amount    int64
}

var accounts = rowlatch.Table{Name: "accounts", Version: "version", Scope: []rowlatch.Clause{rowlatch.IsNull("deleted_at")}}

func open(t *testing.T, dialector gorm.Dialector, prepare bool) *gorm.DB {
	orm, err := gorm.Open(dialector, &gorm.Config{Logger: logger.Discard})
	recipe.Check(t, err)
	recipe.Check(t, orm.AutoMigrate(&Company{}, &Account{}, &Entry{}))
	if prepare {
		orm, err = gorm.Open(dialector, &gorm.Config{Logger: logger.Discard, PrepareStmt: true})
		recipe.Check(t, err)
	}
	recipe.Check(t, orm.Create(&Account{Owner: "a", Balance: 100, Tags: []string{"x"}, Company: &Company{Name: "c"}}).Error)
	return orm
}

func each(t *testing.T, on recipe.Pool, test func(t *testing.T, db *testdb.Target, orm *gorm.DB)) {
	for _, prepare := range []bool{false, true} {
		t.Run(fmt.Sprint("PrepareStmt=", prepare), func(t *testing.T) {
			testdb.Each(t, func(t *testing.T, db *testdb.Target) {
				pool := on(t, db)
				test(t, db, open(t, map[rowlatch.Dialect]gorm.Dialector{
					rowlatch.Postgres: postgres.New(postgres.Config{Conn: pool}),
					rowlatch.MySQL:    mysql.New(mysql.Config{Conn: pool}),
					rowlatch.SQLite:   sqlite.New(sqlite.Config{Conn: pool}),
				}[db.Dialect], prepare))
			}, testdb.Only(testdb.AdapterSQL), func(db *testdb.Target) bool { return !prepare || testdb.Direct(db) })
		})
	}
}

func transact(orm *gorm.DB, dialect rowlatch.Dialect) recipe.Transact {
	return func(ctx context.Context, work recipe.Work) error {
		return orm.WithContext(ctx).Transaction(func(tx *gorm.DB) error {
			if err := tx.Create(&Entry{AccountID: 1, Amount: -30}).Error; err != nil {
				return err
			}
			return work(ctx, sqldb.WrapTx(tx.Statement.ConnPool, dialect))
		})
	}
}

func TestTransaction(t *testing.T) {
	each(t, recipe.Plain, func(t *testing.T, db *testdb.Target, orm *gorm.DB) { recipe.Joins(t, db, transact(orm, db.Dialect)) })
}

func TestNestedTransaction(t *testing.T) {
	each(t, recipe.Plain, func(t *testing.T, db *testdb.Target, orm *gorm.DB) {
		errAbort := errors.New("abort")
		recipe.Check(t, orm.Transaction(func(tx *gorm.DB) error {
			recipe.Is(t, transact(tx, db.Dialect)(t.Context(), func(ctx context.Context, tx *rowlatch.DB) error {
				recipe.Check(t, recipe.Withdraw(ctx, tx))
				return errAbort
			}), errAbort)
			return transact(tx, db.Dialect)(t.Context(), recipe.Withdraw)
		}))
		recipe.Same(t, "balance", recipe.Balance(t, db), 70)
	})
}

func TestThePoolIsRefused(t *testing.T) {
	each(t, recipe.Plain, func(t *testing.T, db *testdb.Target, orm *gorm.DB) {
		recipe.Check(t, orm.Transaction(func(tx *gorm.DB) error {
			for name, pool := range map[string]gorm.ConnPool{"tx.ConnPool": tx.ConnPool, "orm.Statement.ConnPool": orm.Statement.ConnPool} {
				err := recipe.Withdraw(t.Context(), sqldb.WrapTx(pool, db.Dialect))
				if err == nil || !strings.Contains(err.Error(), "tx.Statement.ConnPool") {
					t.Errorf("%s: got %v, want a refusal that names tx.Statement.ConnPool", name, err)
				}
			}
			return nil
		}))
		recipe.Same(t, "balance", recipe.Balance(t, db), 100)
	})
}

func TestModel(t *testing.T) {
	each(t, recipe.Following, func(t *testing.T, target *testdb.Target, orm *gorm.DB) {
		ctx := t.Context()
		pool, err := orm.DB()
		recipe.Check(t, err)
		db := sqldb.Wrap(pool, target.Dialect)
		store := recipe.Store[Account](t, accounts)
		find := func(id uint) (a Account) {
			recipe.Check(t, orm.First(&a, id).Error)
			return a
		}

		first, err := store.Get(ctx, db, 1)
		recipe.Check(t, err)
		recipe.Same(t, "GORM's row, read by rowlatch", first, find(1))

		second := Account{Owner: recipe.Text, Tags: []string{"y"}, Address: Address{"Oslo"}, CompanyID: first.CompanyID}
		recipe.Check(t, store.Insert(ctx, db, &second, rowlatch.Set("created_at", rowlatch.Now()), rowlatch.Set("updated_at", rowlatch.Now())))
		recipe.Same(t, "rowlatch's row, read by GORM", find(second.ID), second)
		if second.Plan != "free" || time.Since(second.CreatedAt).Abs() > 10*time.Minute {
			t.Errorf("got %+v, want the default plan and the present time", second)
		}

		// Loaded associations are neither written nor dropped.
		recipe.Check(t, orm.Create(&Entry{AccountID: 1, Amount: 5}).Error)
		var loaded Account
		recipe.Check(t, orm.Preload("Company").Preload("Entries").First(&loaded, 1).Error)
		loaded.Balance, loaded.Tags, loaded.Company.Name = 105, append(loaded.Tags, "z"), "edited"
		recipe.Check(t, store.Save(ctx, db, &loaded, rowlatch.Set("updated_at", rowlatch.Now())))
		if loaded.Company == nil || len(loaded.Entries) != 1 {
			t.Errorf("Save dropped the associations: %+v", loaded)
		}
		recipe.Same(t, "company", target.String(t, `SELECT name FROM companies`), "c")
		loaded.Company, loaded.Entries = nil, nil
		recipe.Same(t, "the saved row, read by GORM", find(1), loaded)
		recipe.Same(t, "tags", loaded.Tags, []string{"x", "z"})

		recipe.Check(t, orm.Model(&Account{}).Where("id = ?", 1).Updates(map[string]any{"owner": "b", "version": gorm.Expr("version + 1")}).Error)
		recipe.Is(t, store.Save(ctx, db, &loaded), optimistic.ErrConflict)

		recipe.Check(t, orm.Delete(&Account{}, 1).Error)
		_, err = store.Get(ctx, db, 1)
		recipe.Is(t, err, rowlatch.ErrNotFound)
		recipe.Check(t, accounts.Update(ctx, db, second.ID, rowlatch.Set("deleted_at", rowlatch.Now())))
		recipe.Is(t, orm.First(&Account{}, second.ID).Error, gorm.ErrRecordNotFound)
	})
}
