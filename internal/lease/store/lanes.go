package store

import (
	"slices"
	"time"
)

const urgentTurns = 8

// lanes holds the batches that wait for a connection, and chooses among them. Renewals
// have one lane and all other work has another, so that neither queues behind the other.
//
//   - A lane leaves the last connection to the other. The exceptions are a renewal that
//     has become urgent, and other work while no renewal is near.
//   - If both want the same connection, it goes to the one that has fewer, or else by turns.
//     Urgent renewals have [urgentTurns] turns for one: a lost lease is worse than a slow call.
//   - The most urgent renewal goes first, and other batches go in the order of their opening.
//     But one batch of releases may pass a batch of attempts: its callers often ask again at once, and join that.
type lanes struct {
	conns int // how many there can be

	renewals []*ready
	others   []*ready
	newest   *ready // the batch that renewals now join

	renewing, working int // how many batches of each lane are running
	renewed           int // how many batches of renewals have started since any other
}

// ready is a batch that has not started.
type ready struct {
	*batch
	urgent time.Time // the earliest [op.urgent] in it
	aside  bool      // it is not worth a further connection
	passed bool      // a later batch has gone before it
}

// add notes that o has joined a batch, which is opened if that is not nil.
func (l *lanes) add(o *op, opened *batch) {
	switch {
	case o.kind == kindRenew && opened != nil:
		l.newest = &ready{batch: opened, urgent: o.urgent}
		l.renewals = append(l.renewals, l.newest)
	case o.kind == kindRenew && o.urgent.Before(l.newest.urgent):
		l.newest.urgent = o.urgent
	case opened != nil:
		l.others = append(l.others, &ready{batch: opened, aside: o.aside})
	}
}

// onlyAside reports whether all that waits is one job from [Store.aside].
func (l *lanes) onlyAside() bool {
	return len(l.renewals) == 0 && len(l.others) == 1 && l.others[0].aside
}

// mostUrgent returns nil if no renewal waits.
func (l *lanes) mostUrgent() *ready {
	if len(l.renewals) == 0 {
		return nil
	}
	return slices.MinFunc(l.renewals, func(a, b *ready) int { return a.urgent.Compare(b.urgent) })
}

// next returns the batch to run, or nil if none may start. With heldBack no serial batch may.
func (l *lanes) next(now time.Time, renewalNear, heldBack bool) *ready {
	share := max(l.conns-1, 1)
	renewal := l.mostUrgent()
	urgent := renewal != nil && !now.Before(renewal.urgent)
	if l.renewing >= share && !urgent {
		renewal = nil
	}
	i := slices.IndexFunc(l.others, func(b *ready) bool { return !heldBack || !b.Key.serial() })
	switch {
	case i < 0 || l.working >= share && renewalNear, urgent && l.renewed < urgentTurns:
		return renewal
	case renewal != nil && (l.renewing < l.working || l.renewing == l.working && l.renewed == 0):
		return renewal
	}
	if b := l.others[i]; b.Key == kindTake && !b.passed && i+1 < len(l.others) && l.others[i+1].Key == kindRelease {
		i++
	}
	return l.others[i]
}

// start takes b out of its lane, and counts it as running until [lanes.end].
func (l *lanes) start(b *ready) {
	lane, running := &l.others, &l.working
	if l.renewed++; b.Key == kindRenew {
		lane, running = &l.renewals, &l.renewing
	} else {
		l.renewed = 0
	}
	i := slices.Index(*lane, b)
	if i > 0 && b.Key == kindRelease {
		(*lane)[i-1].passed = true
	}
	*lane = slices.Delete(*lane, i, i+1)
	*running++
}

func (l *lanes) end(b *ready) {
	if b.Key == kindRenew {
		l.renewing--
	} else {
		l.working--
	}
}

// fail ends all that waits with err.
func (l *lanes) fail(err error) {
	for _, b := range slices.Concat(l.renewals, l.others) {
		b.Fail(err)
	}
	l.renewals, l.others = nil, nil
}
