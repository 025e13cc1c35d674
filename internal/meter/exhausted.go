package meter

import (
	"sync"
	"time"
)

// trust is how long after it was asked for a reading may refuse calls. Another process's refund takes that long to be seen.
const trust = 100 * time.Millisecond

// exhausted remembers the keys that have lately been found exhausted. Its entries go a generation at
// a time as others come, so it holds no more than the database can report in four times [trust].
type exhausted struct {
	mu         sync.Mutex
	young, old map[string]*entry
	born       time.Time // of young
}

// entry is a reading, or else the news that this process has given units back.
type entry struct {
	reading
	asked, answered time.Time
	given           chan struct{} // made for waiters, and closed by such news
}

func (e *exhausted) find(key string) *entry {
	if found := e.young[key]; found != nil {
		return found
	}
	return e.old[key]
}

// belief is what [exhausted] knows of a call.
type belief uint8

const (
	unknown belief = iota
	likely         // it is refused, unless another process has given units back
	sure           // it is refused, or it is a [Glance]
)

// judge returns the verdict on a call if it is sure of that.
func (e *exhausted) judge(c Call) (Verdict, belief) {
	if !c.takes() && c.Op != Glance {
		return Verdict{}, unknown
	}
	var seen entry
	e.mu.Lock()
	if found := e.find(c.Key); found != nil {
		seen = *found
	}
	e.mu.Unlock()
	if seen.Period == 0 || !seen.samePace(c.Limit) {
		return Verdict{}, unknown
	}
	// The clock was read between the two times. The first gives the most that can have come back, and the second the least.
	now := time.Now()
	age := now.Sub(seen.asked)
	most := seen.later(age + time.Duration(seen.step)*time.Microsecond)
	switch v := most.apply(c); {
	case c.Op == Glance && age < trust:
		return v, sure
	case v.Allowed:
		return Verdict{}, unknown
	case age >= trust:
		return Verdict{}, likely
	}
	least := seen.later(now.Sub(seen.answered))
	return least.apply(c), sure
}

// note takes the outcomes of statements that were sent at asked.
func (e *exhausted) note(keys []*keyed, asked time.Time) {
	e.mu.Lock()
	defer e.mu.Unlock()
	now := time.Now()
	for _, k := range keys {
		switch last := e.find(k.key); {
		case k.gives():
			if e.put(k.key, &entry{asked: now}, now); last != nil && last.given != nil {
				close(last.given)
			}
		case !k.decided || last != nil && last.asked.After(asked):
		case last != nil:
			e.put(k.key, &entry{k.reading, asked, now, last.given}, now)
		case k.spent():
			e.put(k.key, &entry{k.reading, asked, now, nil}, now)
		}
	}
}

func (e *exhausted) put(key string, fresh *entry, now time.Time) {
	if now.Sub(e.born) >= 2*trust {
		e.young, e.old, e.born = map[string]*entry{}, e.young, now
	}
	e.young[key] = fresh
}

// knows reports whether key has lately been exhausted.
func (e *exhausted) knows(key string) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	found := e.find(key)
	return found != nil && found.Period != 0
}

// watch returns a channel that is closed if this process gives back units of key, and how long its reading can still be trusted.
func (e *exhausted) watch(key string) (<-chan struct{}, time.Duration) {
	e.mu.Lock()
	defer e.mu.Unlock()
	found := e.find(key)
	switch {
	case found == nil:
		return nil, trust
	case found.Period == 0:
		return nil, 0
	case found.given == nil:
		found.given = make(chan struct{})
	}
	return found.given, trust - time.Since(found.asked)
}
