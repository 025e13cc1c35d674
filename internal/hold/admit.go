package hold

// Admit lets the next caller in this process go on to the server while h is still being
// released, so that a backend can serve both in one step. Call it only within a [Release],
// and only if [Hold.MayAdmit].
func (h *Hold) Admit() {
	e := h.engine
	e.mu.Lock()
	e.held, h.counted = e.held-h.counted, 0
	e.mu.Unlock()
	for _, t := range h.tickets {
		t.Leave()
	}
	h.tickets = nil
}

// MayAdmit reports false if the next caller would have to wait for h's lock of [Config.Also], which is released last.
func (h *Hold) MayAdmit() bool { return h.engine.config.Also == nil }
