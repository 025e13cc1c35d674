package conn

// Sparer is a [Tx] that knows the pool of its connection.
type Sparer interface {
	// Spare returns that pool if it has another connection to give, or else nil.
	Spare() Driver
}

// Spare returns a handle on the pool of the transaction h, for a read that is to leave h as it is,
// or nil. It may lead to another database than h does, so its answers are only hints.
func (h *Handle) Spare() *Handle {
	if s, ok := h.driver.(Sparer); ok {
		if d := s.Spare(); d != nil {
			return New(d, h.dialect)
		}
	}
	return nil
}
