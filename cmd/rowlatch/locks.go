package main

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/advisory"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/hold"
	"github.com/rowlatch/rowlatch/lease"
)

// party is one holder of a lock, or one waiter. What is not known is left out.
type party struct {
	Kind  string `json:"kind"`
	Name  string `json:"name"`
	Key   string `json:"key,omitempty"`
	State string `json:"state"`
	Owner string `json:"owner"`

	Shared   bool   `json:"shared,omitempty"`
	Slot     *int   `json:"slot,omitempty"`
	Slots    int    `json:"slots,omitempty"`
	Token    int64  `json:"token,omitempty,string"` // jq and JavaScript would round a large number
	Session  int64  `json:"session,omitempty"`
	Metadata string `json:"metadata,omitempty"`

	Since     time.Time `json:"since,omitzero"`
	Age       *float64  `json:"age_seconds,omitempty"`
	Remaining *float64  `json:"remaining_seconds,omitempty"`
}

type locksReport struct {
	Locks []party `json:"locks"`
	// Notes say what the list may lack.
	Notes []string `json:"notes"`
}

func (a *app) locksCommand() *cobra.Command {
	return a.reporting(&cobra.Command{
		Use:   "locks [PREFIX]",
		Short: "List the holders of leases and advisory locks, and their waiters",
		Long: `List who holds and who awaits the leases and advisory locks whose names start with PREFIX.

STATE is held, waiting, broken (it will run out), or kept (released, but within
its minimum hold). An advisory lock of which the server knows only the key shows
that. Give its whole name as PREFIX to be sure of finding it.`,
		Example: "  rowlatch locks\n  rowlatch locks order-close:\n  rowlatch locks --json | jq '.locks[] | select(.age_seconds > 600)'",
		Args:    arguments(0, 1),
		RunE: action(func(cmd *cobra.Command, args []string) error {
			prefix := cmp.Or(args...)
			if len(prefix) > hold.MaxName {
				return usagef("the prefix has %d bytes, and the limit is %d", len(prefix), hold.MaxName)
			}
			return a.using(cmd, func(ctx context.Context, d *database) error { return a.locks(ctx, d, prefix) })
		}),
	})
}

func (a *app) locks(ctx context.Context, d *database, prefix string) error {
	r := locksReport{Locks: []party{}, Notes: []string{}}
	err := a.withLeases(d, func(locks *lease.Locker) error { return r.addLeases(ctx, locks, prefix) })
	if !d.handle().Dialect().InProcess {
		if dialect.IsMissingTable(err) { // advisory locks need no table
			r.Notes, err = append(r.Notes, "leases are not listed: "+plainMessage(err.Error())), nil
		}
		err = errors.Join(err, r.addAdvisory(ctx, d, prefix))
	}
	if err != nil {
		return err
	}
	if !a.json {
		for _, note := range r.Notes {
			a.warn(note)
		}
	}
	return a.report(r, r.text())
}

func (a *app) withLeases(d *database, fn func(*lease.Locker) error) error {
	locks, err := lease.New(d.db, lease.Config{Schema: a.schema, NoPrune: true})
	if err != nil {
		return err
	}
	defer locks.Close()
	return fn(locks)
}

func (r *locksReport) addLeases(ctx context.Context, locks *lease.Locker, prefix string) error {
	list, err := locks.List(ctx, prefix)
	for _, s := range list {
		for _, h := range s.Holders {
			r.Locks = append(r.Locks, leaseHolder(s, h))
		}
		for _, w := range s.Waiters {
			r.Locks = append(r.Locks, party{Kind: "lease", Name: s.Name, State: "waiting", Owner: w.Owner, Since: w.Since.UTC(), Age: new(w.Age.Seconds())})
		}
	}
	return err
}

func leaseHolder(s lease.Status, h lease.Holder) party {
	p := party{
		Kind: "lease", Name: s.Name, State: "held", Owner: h.Owner, Slot: &h.Slot, Slots: s.Slots, Token: h.Token, Metadata: h.Metadata,
		Since: h.Since.UTC(), Age: new(h.Age.Seconds()), Remaining: new(h.Remaining.Seconds()),
	}
	switch {
	case h.Broken:
		p.State = "broken"
	case h.Released:
		p.State = "kept"
	}
	return p
}

func (r *locksReport) addAdvisory(ctx context.Context, d *database, prefix string) error {
	locks, err := advisory.New(d.db, advisory.Config{})
	if err != nil {
		return err
	}
	defer locks.Close()
	list, err := locks.List(ctx, prefix)
	if errors.Is(err, errors.ErrUnsupported) { // so there are none
		return nil
	} else if err != nil {
		return err
	}
	for _, s := range list {
		add := func(state string, parties []advisory.Party) {
			for _, who := range parties {
				p := party{Kind: "advisory", Name: s.Name, Key: s.Key, State: state, Owner: who.Owner, Shared: who.Shared, Session: who.Session}
				if !who.Since.IsZero() {
					p.Since, p.Age = who.Since.UTC(), new(max(time.Since(who.Since).Seconds(), 0))
				}
				r.Locks = append(r.Locks, p)
			}
		}
		add("held", s.Holders)
		add("waiting", s.Waiters)
	}
	if d.Dialect == rowlatch.MySQL {
		const sees = "SELECT @@performance_schema AND COUNT(*) >= 0 FROM performance_schema.user_variables_by_thread JOIN performance_schema.threads USING (THREAD_ID)"
		if yes, _ := d.ask(ctx, sees); !yes { // a refusal is a no
			r.Notes = append(r.Notes, "performance_schema is off or not readable, so an advisory lock is listed only if it is awaited, or PREFIX is its whole name")
		}
	}
	return nil
}

func (r *locksReport) text() string {
	if len(r.Locks) == 0 {
		return "No locks found.\n"
	}
	rows := [][]string{{"KIND", "NAME", "STATE", "OWNER", "AGE", "LEFT", "SLOT", "TOKEN", "SESSION"}}
	for _, p := range r.Locks {
		name, state, slot := showName(p.Name), p.State, "-"
		if p.Name == "" {
			name = "(key " + p.Key + ")"
		}
		if p.Shared {
			state += ",shared"
		}
		if p.Slots > 1 {
			slot = strconv.Itoa(*p.Slot) + "/" + strconv.Itoa(p.Slots)
		}
		rows = append(rows, []string{p.Kind, name, state, showName(p.Owner), showSeconds(p.Age), showSeconds(p.Remaining), slot, showID(p.Token), showID(p.Session)})
	}
	return columns(rows)
}

func showSeconds(seconds *float64) string {
	if seconds == nil {
		return "-"
	}
	return showDuration(time.Duration(*seconds * float64(time.Second)))
}

func showID(n int64) string {
	if n == 0 {
		return "-"
	}
	return strconv.FormatInt(n, 10)
}
