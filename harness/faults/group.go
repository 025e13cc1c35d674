package faults

import (
	"context"
	"errors"
	"time"

	"github.com/rowlatch/rowlatch/harness/faults/history"
	"github.com/rowlatch/rowlatch/harness/faults/worker"
	"github.com/rowlatch/rowlatch/internal/testkit/servers"
)

// group is MySQL Group Replication. With a single primary, workers pass by their links and look for it themselves.
type group struct {
	*servers.Group
	several, switched bool // every node is to be a primary, and is one
	primary           int
}

// groupTiming leaves room for three servers that apply every write of nearly every workload.
var groupTiming = worker.Timing{Period: 600 * time.Millisecond, TTL: 4 * time.Second}

func groupReplication(several bool) func(context.Context, *topology) error {
	return func(ctx context.Context, t *topology) error {
		timeout := "0" // a silent member is expelled as soon as it is suspected, which takes five seconds
		if several {
			timeout = "3600" // none is silent on purpose
		}
		g, err := servers.StartGroup(ctx, map[string]string{"group_replication_member_expel_timeout": timeout})
		if err != nil {
			return err
		}
		t.kind, t.group, t.closers = servers.MySQL, &group{Group: g, several: several}, append(t.closers, g.Close)
		return nil
	}
}

// setMode follows the DDL, which a group can take from only one node at a time.
func (g *group) setMode(ctx context.Context) error {
	if g == nil || !g.several {
		return nil
	}
	g.switched = true
	return g.SetAllPrimary(ctx)
}

// errGroupStuck is a fault of MySQL's own, after which the run starts again: the
// members that are left can agree on nothing more, and so never expel the one that has gone.
var errGroupStuck = errors.New("the group has not expelled its silent member")

func (g *group) awaitExpulsion(ctx context.Context, node int) error {
	wait, cancel := context.WithTimeout(ctx, patience*3/4)
	defer cancel()
	err := g.AwaitExpelled(wait, node)
	if err != nil && ctx.Err() == nil {
		return errors.Join(errGroupStuck, err)
	}
	return err
}

// elect waits for the others to replace the primary.
func (g *group) elect(ctx context.Context) (err error) {
	if err := g.awaitExpulsion(ctx, g.primary); err != nil {
		return err
	}
	g.primary, err = g.Primary(ctx, g.primary)
	return err
}

// killPrimary lets a holder write on the new primary with what it read on the old one. The two
// nodes that are left must take writes from everyone before the third comes back.
var killPrimary = fault{
	name: "kill-primary", effect: history.EndsSessions, everyone: true, holder: true, mend: rejoinGroup,
	inject: func(ctx context.Context, r *run, victim int, _ *history.Fault) error {
		defer r.processes[victim].send(worker.Resume)
		r.group.Nodes[r.group.primary].Kill()
		return r.group.elect(ctx)
	},
}

// switchPrimary is a planned switchover, which leaves the old primary's sessions open.
var switchPrimary = fault{
	name: "switch-primary", effect: history.EndsSessions, everyone: true, holder: true,
	inject: func(ctx context.Context, r *run, victim int, _ *history.Fault) error {
		defer r.processes[victim].send(worker.Resume)
		r.group.primary = (r.group.primary + 1 + r.rand.IntN(len(r.group.Nodes)-1)) % len(r.group.Nodes)
		return r.group.SetPrimary(ctx, r.group.primary)
	},
}

// pausePrimary wakes the primary after it has been expelled, with a holder's write and others' commits
// waiting in its sockets. By then a worker that has just started has written under each lock.
// Every worker must move on while the old primary still has their sessions.
var pausePrimary = fault{
	name: "pause-primary", effect: history.EndsSessions, everyone: true, holder: true, mend: rejoinGroup,
	inject: func(ctx context.Context, r *run, victim int, _ *history.Fault) error {
		defer r.group.Nodes[r.group.primary].Pause()()
		r.processes[victim].send(worker.Resume)
		if err := r.group.elect(ctx); err != nil {
			return err
		}
		newcomer := 1 + victim%(workers-1) // neither the victim nor the first, which lives through the run
		if err := r.killWorker(newcomer); err != nil {
			return err
		}
		if err := r.startWorker(newcomer); err != nil {
			return err
		}
		return r.awaitTakeover(ctx, &history.Fault{Worker: victim, Start: history.Now()})
	},
}

// rejoinGroup has the workers rest meanwhile. A member comes online only once it has
// nothing left to apply, which on a busy machine may never happen under their load.
func rejoinGroup(ctx context.Context, r *run) error {
	if err := r.idle(ctx, worker.Rest); err != nil {
		return err
	}
	defer r.tell(worker.Work)
	return r.group.Rejoin(ctx)
}
