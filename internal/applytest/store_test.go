package applytest_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/optimistic"
)

type product struct {
	ID, Stock, Version int64
	Name               string
}

func newStore(t *testing.T, config optimistic.Config) *optimistic.Store[product] {
	store, err := optimistic.NewStore[product](products, config)
	must(t, err)
	return store
}

var errSoldOut = errors.New("sold out")

func sell(store *optimistic.Store[product], k int64, got *product) call {
	return func(ctx context.Context, db *rowlatch.DB) (err error) {
		*got, err = store.Update(ctx, db, k, func(p *product) error {
			if p.Stock--; p.Stock < 0 {
				return errSoldOut
			}
			return nil
		})
		return err
	}
}

func TestGroupedStore(t *testing.T) {
	store := newStore(t, optimistic.Config{})
	get := func(k int64, got *product, clauses ...rowlatch.Clause) call {
		return func(ctx context.Context, db *rowlatch.DB) (err error) {
			*got, err = store.Get(ctx, db, k, clauses...)
			return err
		}
	}
	save := func(p *product) call {
		return func(ctx context.Context, db *rowlatch.DB) error { return store.Save(ctx, db, p) }
	}
	add := func(p *product) call {
		return func(ctx context.Context, db *rowlatch.DB) error { return store.Insert(ctx, db, p) }
	}
	stories := map[string]story{
		"Update": func(t *testing.T, s shop, do func(call) error) {
			k := s.stock(t, 1)
			var got product
			must(t, do(sell(store, k, &got)))
			same(t, "the updated row", got, product{k, 9, 2, ""})
			wantIs(t, do(sell(store, k+1, &got)), rowlatch.ErrNotFound)
			s.Exec(t, `UPDATE products SET stock = 0 WHERE id = ?`, k)
			wantIs(t, do(sell(store, k, &got)), errSoldOut)
			s.want(t, products, k, "stock, version", "0 2")
		},
		"Get and Save": func(t *testing.T, s shop, do func(call) error) {
			k := s.stock(t, 1)
			var got product
			must(t, do(get(k, &got)))
			stale := got
			got.Name, stale.Name = fmt.Sprint("tea ", k), "rum"
			must(t, do(save(&got)))
			wantIs(t, do(save(&stale)), optimistic.ErrConflict)
			same(t, "the rows after Save", []product{got, stale}, []product{{k, 10, 2, got.Name}, {k, 10, 1, "rum"}})
			must(t, do(get(k, &stale)))
			same(t, "the row read again", stale, got)
			wantIs(t, do(get(k+1, &got)), rowlatch.ErrNotFound)
			wantIs(t, do(get(k, &got, rowlatch.Scope(rowlatch.Equal("name", "rum")))), rowlatch.ErrNotFound)
			wantIs(t, do(get(k, &got, rowlatch.AtLeast("stock", 11))), rowlatch.ErrCondition)
		},
		"Insert": func(t *testing.T, s shop, do func(call) error) {
			k := s.fresh()
			p := product{ID: k, Stock: 3, Name: "tea"}
			must(t, do(add(&p)))
			wantIs(t, do(add(&product{ID: k})), rowlatch.ErrExists)
			s.want(t, products, k, "stock, version, name", fmt.Sprint(3, p.Version, " tea"))
		},
	}
	eachShop(t, func(t *testing.T, s shop) {
		for name, story := range stories {
			t.Run(name, func(t *testing.T) { untilShared(t, func() []*flight { return s.inStep(t, 3, story) }) })
		}
	})
}

// Stores of both kinds and plain writes, from two instances, sell one product's ten units.
func TestGroupedStoresLoseNoUpdate(t *testing.T) {
	stores := []*optimistic.Store[product]{newStore(t, optimistic.Config{}), newStore(t, optimistic.Config{Coalesce: true})}
	eachShop(t, func(t *testing.T, s shop) {
		instances := [2]shop{s, s.reopened(t)}
		for range 3 {
			k, got := s.stock(t, 1), make([]product, 18)
			errs := inAGroup.race(t, instances, times(len(got), func(i int64) call {
				if i%3 == 2 {
					return apply(take(k, 1, rowlatch.Returning("stock", &got[i].Stock), rowlatch.Returning("version", &got[i].Version)))
				}
				return sell(stores[i%3], k, &got[i])
			})...)
			var left []int64
			for i, err := range errs {
				if err == nil {
					left = append(left, got[i].Stock)
					same(t, "a caller's version", got[i].Version, 11-got[i].Stock)
				} else if !errors.Is(err, errSoldOut) {
					wantIs(t, err, rowlatch.ErrCondition)
				}
			}
			same(t, "the stocks that callers left", slices.Sorted(slices.Values(left)), times(10, func(i int64) int64 { return i }))
			s.want(t, products, k, "stock, version", "0 11")
		}
	})
}
