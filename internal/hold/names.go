package hold

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/rowlatch/rowlatch/internal/errs"
)

// The limits on names.
const (
	MaxName  = 512  // bytes in a name
	MaxNames = 1000 // names in one LockAll
)

// CheckName refuses a name that is empty, too long or not text. Names are
// otherwise compared byte for byte.
func CheckName(name string) error {
	switch {
	case name == "":
		return errors.New("rowlatch: the lock name is empty")
	case len(name) > MaxName:
		return fmt.Errorf("rowlatch: lock %s: the name has %d bytes, and the limit is %d", errs.Show(name), len(name), MaxName)
	case !utf8.ValidString(name) || strings.ContainsRune(name, 0):
		return fmt.Errorf("rowlatch: lock %s: a name must be UTF-8 with no NUL; write binary ids in hex", errs.Show(name))
	}
	return nil
}

// sortNames returns a checked copy of names in the order in which every process takes them.
func sortNames(names []string) ([]string, error) {
	switch {
	case len(names) == 0:
		return nil, errors.New("rowlatch: LockAll was given no names")
	case len(names) > MaxNames:
		return nil, fmt.Errorf("rowlatch: LockAll was given %d names, and the limit is %d", len(names), MaxNames)
	}
	for _, name := range names {
		if err := CheckName(name); err != nil {
			return nil, err
		}
	}
	names = slices.Clone(names)
	slices.Sort(names)
	return slices.Compact(names), nil
}

// Wrap returns err as an error about the named lock, or nil.
func Wrap(name string, err error) error {
	if err == nil {
		return nil
	}
	return errs.Wrap("lock "+errs.Show(name), err)
}
