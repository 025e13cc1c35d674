package api

import (
	"crypto/sha256"
	"fmt"
	"net/http"

	"github.com/rowlatch/rowlatch/examples/shop/store"
)

// customer stands in for authentication, and believes whatever the client says.
func customer(r *http.Request) string { return r.Header.Get("Customer") }

// customerID gives each customer keys and an allowance of their own. The name itself can be too long for that.
func customerID(r *http.Request) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(customer(r)))) }

// checkout runs in the transaction that stores its Idempotency-Key and its
// response. The store finds that transaction in the request's context.
func (a api) checkout(w http.ResponseWriter, r *http.Request) error {
	cart := store.Cart{Customer: customer(r)}
	if err := decode(r, &cart); err != nil {
		return err
	}
	order, err := a.shop.Checkout(r.Context(), cart)
	if err != nil {
		return err
	}
	w.Header().Set("Location", fmt.Sprintf("/orders/%d", order.ID))
	return reply(w, http.StatusCreated, order)
}

func (a api) getOrder(w http.ResponseWriter, r *http.Request, id int64) error {
	order, err := a.shop.Order(r.Context(), id)
	return replyOK(w, order, err)
}

func (a api) moveOrder(to store.OrderStatus) handler {
	return withID(func(w http.ResponseWriter, r *http.Request, id int64) error {
		order, err := a.shop.Move(r.Context(), id, to)
		return replyOK(w, order, err)
	})
}

func (a api) takePayment(w http.ResponseWriter, r *http.Request) error {
	var payment store.Payment
	if err := decode(r, &payment); err != nil {
		return err
	}
	receipt, err := a.shop.TakePayment(r.Context(), payment)
	return replyOK(w, receipt, err)
}
