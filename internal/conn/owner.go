package conn

import "github.com/rowlatch/rowlatch/internal/dialect"

// Owned is a [Driver] on a connection that its user has taken from a pool.
type Owned interface {
	// Owner returns that pool, or nil if it cannot be found.
	Owner(*dialect.Dialect) Pool
}

// Owner returns a handle on the pool that h is or comes from, with h's observer and no hook, or nil if
// none is known. It need not lead where h does, since a user can change a connection's schema.
func (h *Handle) Owner() *Handle {
	for on := h; on != nil; on = on.origin {
		switch d := on.driver.(type) {
		case Pool:
			return on.Unhooked()
		case Owned:
			if on.origin != nil {
				continue
			}
			if pool := d.Owner(h.dialect); pool != nil {
				owner := New(pool, h.dialect)
				owner.observer = h.observer
				return owner
			}
		}
	}
	return nil
}

// Fragile reports whether h is a pool whose users may fail, rather than wait, if a statement runs beside their own.
func (h *Handle) Fragile() bool {
	d, ok := h.driver.(interface{ Fragile() bool })
	return ok && d.Fragile()
}
