package meter

import (
	"slices"
	"strings"

	"github.com/rowlatch/rowlatch/internal/group"
)

// pending is a call on its way through the database.
type pending struct {
	Call
	verdict Verdict
	company int // how many calls shared its statements
	// request is nil if it runs alone.
	request *group.Request[lane, *pending]
}

// keyed is the calls of a batch that name one key, in the order of their arrival.
type keyed struct {
	key   string
	calls []*pending
	reading
	decided bool // the verdicts and the reading are final
}

// byKey sorts the keys, which is the order in which every process locks their rows.
func byKey(calls []*pending) []*keyed {
	slices.SortStableFunc(calls, func(a, b *pending) int { return strings.Compare(a.Key, b.Key) })
	keys := make([]*keyed, 0, len(calls))
	for len(calls) > 0 {
		n := 1
		for n < len(calls) && calls[n].Key == calls[0].Key {
			n++
		}
		keys, calls = append(keys, &keyed{key: calls[0].Key, calls: calls[:n:n]}), calls[n:]
	}
	return keys
}

// send notes that k's calls may take effect from now on, and drops those whose callers have gone.
func (k *keyed) send() {
	k.recall()
	k.calls = slices.DeleteFunc(k.calls, func(p *pending) bool { return p.request != nil && !p.request.Send() })
}

func (k *keyed) deserted() bool { return len(k.calls) == 0 }

// recall notes that they have had none after all.
func (k *keyed) recall() {
	for _, p := range k.calls {
		if p.request != nil {
			p.request.Recall()
		}
	}
}

// play carries out k's calls on k.reading, and returns how many units they took.
func (k *keyed) play() (taken int64) {
	for _, p := range k.calls {
		p.verdict = k.apply(p.Call)
		taken += p.verdict.Taken
	}
	return taken
}

// change is [keyed.send] and [keyed.play], and reports whether the row has to be written. A refund is
// written even if it changes nothing: where locks are local to a node, only a write shows that the row was out of date.
func (k *keyed) change() bool {
	k.send()
	before := k.level
	k.play()
	return k.gives() || k.level != before && k.level != before.settled(k.now)
}

func (k *keyed) gives() bool {
	return slices.ContainsFunc(k.calls, func(p *pending) bool { return p.Op == Give || p.Op == Reset })
}

// spent reports whether the next call for k is likely to be refused.
func (k *keyed) spent() bool {
	return k.free() == 0 || slices.ContainsFunc(k.calls, func(p *pending) bool { return !p.verdict.Allowed })
}
