package schema

import (
	"errors"
	"slices"
	"strings"
	"time"
)

// DefaultLockTimeout is how long a statement waits for the lock on a user's table.
const DefaultLockTimeout = 500 * time.Millisecond

// Script returns the statements of [Addition.Up] and [Addition.Down] for another
// program to run, each list under a lock timeout.
func (a Addition) Script(timeout time.Duration) (up, down []string) {
	timed := func(statements []string) []string {
		if len(statements) == 0 {
			return nil
		}
		return backendFor(a.Dialect).timed(timeout, statements)
	}
	return timed(a.Up()), timed(a.Down())
}

// Text joins statements into a script.
func Text(statements []string) string {
	return strings.Join(append(slices.Clip(statements), ""), ";\n")
}

// GooseFile returns the text of a goose SQL migration.
func GooseFile(up, down []string) (string, error) {
	var b strings.Builder
	for i, statements := range [][]string{up, down} {
		b.WriteString([]string{"-- +goose Up\n", "\n-- +goose Down\n"}[i])
		for _, s := range statements {
			if strings.Contains(s, "+goose") {
				return "", errors.New(`rowlatch: goose would take a name that holds "+goose" for an annotation`)
			}
			if strings.Contains(s, ";") {
				b.WriteString("-- +goose StatementBegin\n" + s + ";\n-- +goose StatementEnd\n")
			} else {
				b.WriteString(s + ";\n")
			}
		}
	}
	return b.String(), nil
}
