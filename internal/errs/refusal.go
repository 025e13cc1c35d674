package errs

import "errors"

// Kind says what refused a call. Of several refusals, the one of the lowest
// kind is reported. The zero Kind is that of an error that is no refusal.
type Kind uint8

// The kinds.
const (
	LockLost Kind = iota + 1
	Locked
	Missing
	Exists
	Token
	Status
	Version
	Condition
	Mismatch
	InProgress
	Claim
)

// Label returns the name under which observers are told of k.
func (k Kind) Label() string {
	return [...]string{
		LockLost: "lock", Locked: "locked", Missing: "missing", Exists: "exists", Token: "token", Status: "status",
		Version: "version", Condition: "condition", Mismatch: "mismatch", InProgress: "in_progress", Claim: "claim",
	}[k]
}

// Sentinel returns a new error that stands for refusals of kind k.
func Sentinel(k Kind, text string) error { return &sentinel{k, text} }

type sentinel struct {
	kind Kind
	text string
}

func (s *sentinel) Error() string { return s.text }

// KindOf returns the kind of the first [Sentinel] in err's tree, or 0.
func KindOf(err error) Kind {
	if s, ok := errors.AsType[*sentinel](err); ok {
		return s.kind
	}
	return 0
}
