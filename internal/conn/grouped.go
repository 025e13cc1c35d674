package conn

// Sharing says whether one caller's statements may be sent without its context.
type Sharing uint8

// The degrees of sharing.
const (
	// ShareFreely: at most a tracer looks at the context.
	ShareFreely Sharing = iota
	// ShareLocated: something unknown wraps the connections, so each caller first asks where its context leads.
	ShareLocated
	// ShareNever: the pool has hooks that may choose a role or a tenant.
	ShareNever
)

// Grouped returns a handle like h whose calls ask to share commits.
func Grouped(h *Handle) *Handle {
	if h == nil {
		return nil
	}
	c := *h
	c.grouped = true
	return &c
}

// IsGrouped reports whether h is a pool that comes from [Grouped].
func (h *Handle) IsGrouped() bool { return h != nil && h.grouped && h.Pool() != nil }

// Sharing says how far the calls on the pool h may share statements. A test's hook is to see each call by itself.
func (h *Handle) Sharing() Sharing {
	if h.hook != nil {
		return ShareNever
	}
	return h.Pool().Sharing()
}

// Size returns the most connections that the pool h has at once, or 0 if it has no limit.
func (h *Handle) Size() int { return sizeOf(h.Pool()) }
