package main

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/rowlatch/rowlatch/idempotency"
	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/lease"
	"github.com/rowlatch/rowlatch/ratelimit"
)

func (a *app) pruneCommand() *cobra.Command {
	olderThan := duration(day)
	cmd := a.reporting(&cobra.Command{
		Use:   "prune [leases|idempotency|limits]",
		Short: "Delete old lease rows, and expired idempotency and limiter keys",
		Long: `Delete the rows of leases that have been free for --older-than, the idempotency
keys whose own retention is over, and the keys of rate limits that are full again.
Nothing in use is deleted. Programs do this by themselves as they use the tables, so
it is for those that have turned that off, and for tables that are no longer used.

It works in short transactions, so it is safe at any time and from any number of
machines. If --timeout ends it, what was deleted stays deleted.`,
		Example:   "  rowlatch prune\n  rowlatch prune leases --older-than 7d\n  rowlatch prune idempotency --timeout 0 --json",
		Args:      arguments(0, 1),
		ValidArgs: []string{"leases", "idempotency", "limits"},
		RunE: action(func(cmd *cobra.Command, args []string) error {
			all := len(args) == 0
			leases, keys, limits := all || args[0] == "leases", all || args[0] == "idempotency", all || args[0] == "limits"
			switch {
			case !leases && !keys && !limits:
				return usagef("expected leases, idempotency, limits or no argument")
			case !leases && cmd.Flags().Changed("older-than"):
				return usagef("--older-than is for leases: a key is kept until the expiry that it was stored with")
			}
			return a.using(cmd, func(ctx context.Context, d *database) error {
				counts, text := map[string]int64{}, ""
				var leasesErr, keysErr, limitsErr error
				if leases {
					leasesErr = a.withLeases(d, func(locks *lease.Locker) (err error) {
						counts["leases"], err = locks.Prune(ctx, time.Duration(olderThan))
						return err
					})
					if keys && errors.Is(leasesErr, errors.ErrUnsupported) {
						leasesErr = nil // a multi-primary cluster has no leases, and a standby fails below
					}
					text += line("Leases deleted: %d", counts["leases"])
				}
				if keys {
					counts["idempotency_keys"], keysErr = idempotency.Prune(ctx, d.db, idempotency.Schema(a.schema))
					text += line("Idempotency keys deleted: %d", counts["idempotency_keys"])
				}
				if limits {
					counts["limit_keys"], limitsErr = a.pruneLimits(ctx, d)
					// A database that has no limits may lack their migration or their grants.
					if all && (dialect.IsMissingTable(limitsErr) || dialect.Denied.Has(limitsErr) || errors.Is(limitsErr, errors.ErrUnsupported)) {
						limitsErr = nil
						delete(counts, "limit_keys")
					} else {
						text += line("Limiter keys deleted: %d", counts["limit_keys"])
					}
				}
				return errors.Join(leasesErr, keysErr, limitsErr, a.report(counts, text))
			})
		}),
	})
	cmd.Flags().Var(&olderThan, "older-than", "how long a lease must have been free")
	return cmd
}

func (a *app) pruneLimits(ctx context.Context, d *database) (int64, error) {
	limiter, err := ratelimit.New(d.db, ratelimit.Config{Schema: a.schema, NoPrune: true})
	if err != nil {
		return 0, err
	}
	return limiter.Prune(ctx)
}
