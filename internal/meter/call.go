package meter

import "time"

// Op is what a [Call] asks for.
type Op uint8

// The operations.
const (
	Take     Op = iota // N units, or none
	TakeUpTo           // N units, or else all that there is, with the part of a unit that has come back
	Peek               // what Take would say, with nothing taken
	Glance             // a Peek that may be answered from memory
	Give               // N units back
	Reset              // all units back. It needs no Limit.
)

// Call is one request about a key. Its maker has checked its Limit, and that N is from 0 to [MaxCount].
type Call struct {
	Op  Op
	Key string
	Limit
	N int64
	// ByTime is set if, when a key's limit changes, the time until it is full carries over, and not its units.
	ByTime bool
}

// Verdict is the answer to a [Call].
type Verdict struct {
	Allowed                bool
	Taken, Remaining       int64
	RetryAfter, ResetAfter time.Duration
}

func (c Call) takes() bool { return c.Op == Take || c.Op == TakeUpTo }

func (c Call) peeks() bool { return c.Op == Peek || c.Op == Glance }

// needs returns the fewest units with which c is allowed.
func (c Call) needs() int64 {
	switch c.Op {
	case Give, Reset:
		return 0
	case TakeUpTo:
		return 1
	}
	return c.N
}

// reading is a level, and the database's clock as it was last seen.
type reading struct {
	level
	now  int64
	step int64 // the microseconds by which that clock moves
}

// later returns r as it is after d, if nobody else has touched its key.
func (r reading) later(d time.Duration) reading {
	r.now += d.Microseconds()
	return r
}

// apply carries out c.
func (r *reading) apply(c Call) Verdict {
	if c.Op == Reset {
		r.level = r.settled(r.now).less(r.used)
		return Verdict{Allowed: true}
	}
	r.level = r.moved(r.now, c.Limit, c.ByTime)
	v := Verdict{Allowed: c.needs() <= r.free()}
	switch {
	case !v.Allowed:
		v.RetryAfter = r.wait(r.used + c.needs() - r.Burst)
	case c.Op == Give:
		r.level = r.less(c.N)
	case c.takes():
		v.Taken = min(c.N, r.free())
		if r.used += v.Taken; v.Taken < c.N {
			r.progress = 0
		}
	}
	v.Remaining, v.ResetAfter = r.free(), r.wait(r.used)
	return v
}

// wait returns how long it is until the clock shows that n more units have come back.
func (r *reading) wait(n int64) time.Duration {
	if n <= 0 {
		return 0
	}
	due := r.at + (r.until(n) + time.Microsecond - 1).Microseconds()
	due += (r.step - due%r.step) % r.step
	return time.Duration(min(max(due-r.now, 1), MaxPeriod.Microseconds())) * time.Microsecond
}
