package gorm_test

import (
	"context"
	"errors"
	"testing"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/recipes/internal/recipe"
	"github.com/rowlatch/rowlatch/sqldb"
)

type repository struct{ orm *gorm.DB }

func (r repository) Add(ctx context.Context, amounts ...int64) error {
	var entries []Entry
	for _, amount := range amounts {
		entries = append(entries, Entry{AccountID: 1, Amount: amount})
	}
	return r.orm.WithContext(ctx).CreateInBatches(entries, 2).Error
}

func (r repository) Balances(ctx context.Context, lock bool) (balances []int64, err error) {
	query := r.orm.WithContext(ctx).Model(&Account{}).Order("id")
	if lock {
		query = query.Clauses(clause.Locking{Strength: clause.LockingStrengthUpdate})
	}
	err = query.Pluck("balance", &balances).Error
	return balances, err
}

func (r repository) Credit(ctx context.Context, id int64) error {
	return r.orm.WithContext(ctx).Model(&Account{}).Where("id = ?", id).Update("balance", gorm.Expr("balance + 1")).Error
}

func (r repository) Transact(ctx context.Context, fn func(recipe.Repository) error) error {
	return r.orm.WithContext(ctx).Transaction(func(tx *gorm.DB) error { return fn(repository{tx}) })
}

func TestInside(t *testing.T) {
	each(t, recipe.Following, func(t *testing.T, db *testdb.Target, orm *gorm.DB) {
		recipe.Joins(t, db, transact(orm, db.Dialect))
		recipe.RunsInside(t, db, repository{orm})
	})
}

var errOverdrawn = errors.New("overdrawn")

// Deposit is an entry with a hook, which keeps its account's balance through rowlatch.
type Deposit struct {
	Entry
	dialect rowlatch.Dialect
	sent    *[]int64
}

func (Deposit) TableName() string { return "entries" }

func (d *Deposit) AfterCreate(orm *gorm.DB) error {
	tx := sqldb.WrapTx(orm.Statement.ConnPool, d.dialect)
	err := errors.Join(
		accounts.Update(orm.Statement.Context, tx, d.AccountID, rowlatch.Add("balance", d.Amount)),
		rowlatch.AfterCommit(tx, func() { *d.sent = append(*d.sent, d.Amount) }))
	if err == nil && d.Amount < 0 {
		return errOverdrawn
	}
	return err
}

// A call that fails leaves nothing, as it would outside, and the transaction goes on, even on PostgreSQL.
func TestEachCallIsAtomicInside(t *testing.T) {
	each(t, recipe.Following, func(t *testing.T, db *testdb.Target, shared *gorm.DB) {
		var sent []int64
		for _, result := range []error{errOverdrawn, nil} {
			recipe.Is(t, rowlatch.InTx(t.Context(), db.DB, func(ctx context.Context, _ *rowlatch.DB) error {
				orm := shared.WithContext(ctx)
				recipe.Check(t, orm.Create(&Deposit{Entry{AccountID: 1, Amount: 1}, db.Dialect, &sent}).Error)
				recipe.Is(t, orm.Create(&Deposit{Entry{AccountID: 1, Amount: -1}, db.Dialect, &sent}).Error, errOverdrawn)

				owner := Account{Company: &Company{Name: "new"}, Entries: []Entry{{Amount: 2}}}
				recipe.Check(t, orm.Create(&owner).Error)
				recipe.Check(t, orm.Model(&owner).Association("Entries").Append(&Entry{Amount: 3}))
				duplicate := Account{Model: gorm.Model{ID: 1}, Company: &Company{Name: "lost"}}
				batches := []Entry{{ID: 900, AccountID: 1, Amount: -2}, {ID: 900, AccountID: 1, Amount: -3}}
				if orm.Create(&duplicate).Error == nil || orm.CreateInBatches(batches, 1).Error == nil {
					t.Error("a duplicate key was accepted")
				}

				recipe.Check(t, orm.Session(&gorm.Session{PrepareStmt: true}).Create(&Entry{AccountID: 1, Amount: 4}).Error)
				recipe.Check(t, gorm.G[Entry](shared).Create(ctx, &Entry{AccountID: 1, Amount: 5}))
				manual := orm.Begin()
				recipe.Check(t, manual.Create(&Entry{AccountID: 1, Amount: 6}).Error)
				recipe.Check(t, manual.Commit().Error)

				var others int64
				recipe.Check(t, shared.Model(&Entry{}).Count(&others).Error)
				recipe.Same(t, "the entries that other users of the *gorm.DB see", others, 0)
				return result
			}), result)
		}
		recipe.Check(t, shared.Session(&gorm.Session{PrepareStmt: true}).Create(&Entry{AccountID: 1, Amount: 7}).Error)
		recipe.Entries(t, db, 1, 2, 3, 4, 5, 6, 7)
		recipe.Same(t, "balance", recipe.Balance(t, db), 101)
		recipe.Same(t, "the hooks that ran", sent, []int64{1})
		recipe.Same(t, "companies", testdb.Column[string](t, db, `SELECT name FROM companies ORDER BY name`), []string{"c", "new"})
	})
}
