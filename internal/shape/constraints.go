package shape

// Constraints says what looks at a table's values, and so whether writes to it can be merged or reordered unseen.
type Constraints struct {
	// Checked has the columns whose every value is tested or used: by a check, a domain, a generated column or a history.
	Checked map[string]bool
	// Linked has the columns whose values bear on other rows, through a unique key, an exclusion or a foreign key.
	Linked map[string]bool
	// Refers has, for each column of a foreign key, the names of the tables that it refers to.
	Refers map[string][]string
	// Targets has the tables and columns that those refer to, in lower case, where they need not be unique.
	Targets [][2]string
	// Indexed has the columns of other indexes, where a foreign key can refer to those.
	Indexed []string
	// Computed has the columns whose default calls a function that may read other rows.
	Computed []string
	// Personal is set if a default may rest on a setting or a variable of the session.
	Personal bool
	// Constants has the defaults that are plain numbers.
	Constants map[string]string
}

// NewConstraints returns those of a table that has none.
func NewConstraints() *Constraints {
	return &Constraints{Checked: map[string]bool{}, Linked: map[string]bool{}, Refers: map[string][]string{}, Constants: map[string]string{}}
}

// Deferral says what may be left until a transaction commits.
type Deferral uint8

// The deferrals.
const (
	// Testable: the database has deferred constraints, which a transaction can have tested early.
	Testable Deferral = iota + 1
	// Untestable: what a write sets off at the commit cannot be told from what the rest of its transaction does.
	Untestable
)
