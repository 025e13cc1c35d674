package check

import "github.com/rowlatch/rowlatch/harness/faults/history"

// ticks checks that once a tick's success is recorded, no later holder runs it or an earlier one.
// The tokens give the order, since a paused holder may begin its run long after it had the lease.
func (c *checker) ticks() {
	for _, done := range c.Ops {
		switch {
		case done.Kind != history.Tick:
		case done.Outcome.Open():
			c.Unknown++
		case done.Outcome == history.OK && !c.undoable(done):
			c.Writes++
			for _, op := range c.Ops {
				rerun := op.Token > done.Token && op.Key <= done.Key
				twice := op != done && op.Key == done.Key && op.Outcome == history.OK && !c.undoable(op)
				if op.Kind == history.Tick && (rerun || twice) {
					c.violate(Repeated, "%v ran tick %d, and %v succeeded at tick %d", op, op.Key, done, done.Key)
				}
			}
		}
	}
}
