package store

import (
	"cmp"
	"context"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/optimistic"
)

var (
	// A deleted product keeps its row for old orders, and counts as missing.
	products    = rowlatch.Table{Name: "products", Version: "version", Scope: []rowlatch.Clause{rowlatch.IsNull("deleted_at")}}
	allProducts = rowlatch.Table{Name: "products", Version: "version"}

	productRows = must(optimistic.NewStore[Product](products, optimistic.Config{}))
)

// Product is something for sale. Every write advances its Version, also that of
// a checkout, so an edit of an old copy cannot put sold units back in Stock.
type Product struct {
	ID         int64   `json:"id"`
	Name       string  `json:"name"`
	PriceCents int64   `json:"price_cents"`
	SKU        *string `json:"sku,omitempty"`
	Barcode    *string `json:"barcode,omitempty"`
	Stock      int64   `json:"stock"`
	Version    int64   `json:"-"`
}

func (p Product) check() error {
	err := cmp.Or(checkText("name", p.Name), checkRange("price_cents", p.PriceCents, 0, maxCents), checkRange("stock", p.Stock, 0, maxStock))
	if p.SKU != nil {
		err = cmp.Or(err, checkText("sku", *p.SKU))
	}
	if p.Barcode != nil {
		err = cmp.Or(err, checkText("barcode", *p.Barcode))
	}
	return err
}

// Precondition returns an error unless the caller's edit applies to a product at this version.
type Precondition func(version int64) error

// CreateProduct stores p under a new id.
func (s *Store) CreateProduct(ctx context.Context, p Product) (Product, error) {
	if err := p.check(); err != nil {
		return Product{}, err
	}
	p.ID = 0
	err := productRows.Insert(ctx, s.db(ctx), &p)
	return p, err
}

// Product returns one product.
func (s *Store) Product(ctx context.Context, id int64) (Product, error) {
	return productRows.Get(ctx, s.db(ctx), id)
}

// Products returns, in order, up to limit products whose id is above after.
func (s *Store) Products(ctx context.Context, after, limit int64) ([]Product, error) {
	return queryAll(ctx, s.db(ctx),
		func(p *Product) []any {
			return []any{&p.ID, &p.Name, &p.PriceCents, &p.SKU, &p.Barcode, &p.Stock, &p.Version}
		},
		`SELECT id, name, price_cents, sku, barcode, stock, version FROM products
		WHERE id > $1 AND deleted_at IS NULL ORDER BY id LIMIT $2`, after, limit)
}

// ReplaceProduct stores p in place of the product with its id. It writes only at the version that
// passed the precondition: if another writer comes in between, Update reads the row and asks again.
func (s *Store) ReplaceProduct(ctx context.Context, p Product, applies Precondition) (Product, error) {
	if err := p.check(); err != nil {
		return Product{}, err
	}
	return productRows.Update(ctx, s.db(ctx), p.ID, func(row *Product) error {
		p.Version = row.Version
		*row = p
		return applies(row.Version)
	})
}

// DeleteProduct takes a product off sale, and frees its SKU and barcode. Orders for it stand.
func (s *Store) DeleteProduct(ctx context.Context, id int64, applies Precondition) error {
	_, err := productRows.Update(ctx, s.db(ctx), id, func(row *Product) error {
		row.SKU, row.Barcode = nil, nil
		return applies(row.Version)
	}, rowlatch.Set("deleted_at", rowlatch.Now()))
	return err
}
