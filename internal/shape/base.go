package shape

import "cmp"

// Base is a table in which a write can meet a duplicate: the table itself, a partition or a child, or one under a view.
type Base struct {
	Schema, Name string
	Keys         []Key
	// Shown has, by the name of a column, the name under which a view shows it. It is nil unless the table is under a view.
	Shown map[string]string
}

// Key is a unique index or an exclusion constraint, as a user is told of it.
type Key struct {
	// Name is the index's own, or for one that a partition has from its parent, that of the parent's.
	Name string
	// Label is what the server's error calls it.
	Label string
	// Columns has, once each and in the key's order, its columns and those that its expressions read. It is nil if they are not known.
	Columns []string
}

// Show returns k with a list of columns of its own, under the names that the caller knows them by.
func (b Base) Show(k Key) Key {
	var columns []string
	for _, name := range k.Columns {
		columns = append(columns, cmp.Or(b.Shown[name], name))
	}
	k.Columns = columns
	return k
}

// Under returns b as it is under a view. shown has the view's names for the columns of what the view reads.
func (b Base) Under(shown map[string]string) Base {
	if b.Shown == nil {
		b.Shown = shown
		return b
	}
	through := map[string]string{}
	for own, inner := range b.Shown {
		through[own] = shown[inner]
	}
	b.Shown = through
	return b
}
