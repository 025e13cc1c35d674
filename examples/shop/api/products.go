package api

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/rowlatch/rowlatch/examples/shop/store"
)

// decodeProduct accepts the product's own id, so a client can send back what it got.
func decodeProduct(r *http.Request, id int64) (store.Product, error) {
	p := store.Product{ID: id, PriceCents: -1, Stock: -1} // so that a number left out is refused, and not stored as 0
	err := decode(r, &p)
	if err == nil && p.ID != id {
		err = &store.Refusal{Code: store.Invalid, Detail: "a product's id cannot be chosen or changed"}
	}
	return p, err
}

func (a api) listProducts(w http.ResponseWriter, r *http.Request) error {
	after, badAfter := queryInt(r, "after", 0, 0, math.MaxInt64)
	limit, badLimit := queryInt(r, "limit", 50, 1, 200)
	if err := cmp.Or(badAfter, badLimit); err != nil {
		return err
	}
	page, err := a.shop.Products(r.Context(), after, limit)
	return replyOK(w, page, err)
}

func (a api) createProduct(w http.ResponseWriter, r *http.Request) error {
	p, err := decodeProduct(r, 0)
	if err != nil {
		return err
	}
	if p, err = a.shop.CreateProduct(r.Context(), p); err != nil {
		return err
	}
	w.Header().Set("Location", fmt.Sprintf("/products/%d", p.ID))
	w.Header().Set("ETag", etag(p.Version))
	return reply(w, http.StatusCreated, p)
}

func (a api) getProduct(w http.ResponseWriter, r *http.Request, id int64) error {
	p, err := a.shop.Product(r.Context(), id)
	if err != nil {
		return err
	}
	w.Header().Set("ETag", etag(p.Version))
	w.Header().Set("Content-Type", "application/json")
	body, _ := json.Marshal(p)                                                    // which cannot fail on a Product
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(append(body, '\n'))) // answers If-None-Match and If-Match
	return nil
}

func (a api) replaceProduct(w http.ResponseWriter, r *http.Request, id int64) error {
	p, err := decodeProduct(r, id)
	if err != nil {
		return err
	}
	if p, err = a.shop.ReplaceProduct(r.Context(), p, precondition(r)); err != nil {
		return err
	}
	w.Header().Set("ETag", etag(p.Version))
	return reply(w, http.StatusOK, p)
}

func (a api) deleteProduct(w http.ResponseWriter, r *http.Request, id int64) error {
	if err := a.shop.DeleteProduct(r.Context(), id, precondition(r)); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

// etag is a strong validator: a product's version changes whenever the product does.
func etag(version int64) string { return fmt.Sprintf(`"%d"`, version) }

// lists reports whether a header such as If-Match is *, or has tag in its list.
func lists(r *http.Request, header, tag string) bool {
	value := strings.Join(r.Header.Values(header), ",")
	return value == "*" || slices.ContainsFunc(strings.Split(value, ","), func(t string) bool { return strings.TrimSpace(t) == tag })
}

// precondition returns the test for a write, which must have If-Match.
func precondition(r *http.Request) store.Precondition {
	return func(version int64) error {
		switch tag := etag(version); {
		case r.Header.Values("If-Match") == nil:
			return &problem{http.StatusPreconditionRequired, "if_match_required", "send If-Match with the product's ETag, or * for any version"}
		case !lists(r, "If-Match", tag), lists(r, "If-None-Match", tag), lists(r, "If-None-Match", "W/"+tag):
			return &problem{http.StatusPreconditionFailed, "stale", "the product is not at the version given: get it again"}
		}
		return nil
	}
}
