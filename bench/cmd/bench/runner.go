package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/rowlatch/rowlatch/bench/internal/load"
	"github.com/rowlatch/rowlatch/bench/internal/report"
	"github.com/rowlatch/rowlatch/bench/internal/site"
	"github.com/rowlatch/rowlatch/internal/testkit/servers"
)

// runner runs one scenario and gathers its section.
type runner struct {
	options  options
	scenario scenario
	hosts    *hosts

	parts []string // tables
	notes []string // the conditions of the run
	chart string
}

// add prints a table, and puts it in the section.
func (r *runner) add(table string) {
	fmt.Print(table)
	r.parts = append(r.parts, table)
}

// addJudged prints a table of verdicts. The page is for users, so it gets the figures alone.
func (r *runner) addJudged(figures, verdicts string) {
	fmt.Print(verdicts)
	r.parts = append(r.parts, figures)
}

func (r *runner) note(format string, args ...any) {
	r.notes = append(r.notes, "- "+fmt.Sprintf(format, args...)+"\n")
}

func (r *runner) describeShape() {
	s := r.scenario.shape
	r.note("Load: %d instances, each with %d workers and a pool of %d; %d keys when spread.", s.Instances, s.Workers, s.Pool, s.Keys)
}

// inArena calls use with a new database, which it then drops.
func (r *runner) inArena(ctx context.Context, database servers.Kind, use func(load.Arena) error) (err error) {
	place, err := r.hosts.site(ctx, database, r.options.heats(r.scenario))
	if err != nil {
		return err
	}
	versions, err := place.Describe(ctx)
	if err != nil {
		return err
	}
	r.note("Servers: %s.", versions)
	place, drop, err := place.Scratch(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, drop()) }()
	admin, err := place.Admin()
	if err != nil {
		return err
	}
	defer admin.Close()
	if err := place.RequireBinaryLog(ctx, admin); err != nil {
		return err
	}
	if err := place.Prepare(ctx, admin, r.scenario.shape.Keys); err != nil {
		return err
	}
	arena := load.Arena{Site: place, Admin: admin, Shape: r.scenario.shape}
	if r.scenario.delay == 0 {
		return use(arena)
	}
	return r.delayed(ctx, place, func(far site.Site) error {
		arena.Site = far
		return use(arena)
	})
}

func (r *runner) delayed(ctx context.Context, near site.Site, use func(site.Site) error) error {
	far, err := near.Delay(r.scenario.delay)
	if err != nil {
		return err
	}
	defer far.Close()
	added, err := far.Added(ctx)
	if err != nil {
		return err
	}
	if err := use(far.Site); err != nil {
		return err
	}
	held := far.Held()
	r.note("Delay: set to %v, it added %s to an idle round trip. Under load, the servers' answers were held for a mean of %s to %s.",
		r.scenario.delay, report.Milliseconds(added), report.Milliseconds(slices.Min(held)), report.Milliseconds(slices.Max(held)))
	return nil
}

// publish prints the conditions of the run, and writes the section if it belongs in the docs.
func (r *runner) publish() error {
	r.note("Clients: %s.", clients())
	r.note("Machine: %s.", r.hosts.machine)
	r.note("Date: %s.", time.Now().UTC().Format(time.DateOnly))
	notes := strings.Join(r.notes, "")
	fmt.Println(notes)
	if r.options.unpublished() != "" {
		return nil
	}
	section := strings.Join(r.parts, "") + notes
	if r.chart != "" {
		if err := os.WriteFile(filepath.Join(r.options.docs, r.scenario.chartFile), []byte(r.chart), 0o644); err != nil {
			return err
		}
		section = fmt.Sprintf("![%s](%s)\n\n%s", r.scenario.chart, r.scenario.chartFile, section)
	}
	return report.Replace(r.options.page(), r.scenario.name, section)
}

// clients lists the versions of Go and of the drivers and peers in this program.
func clients() string {
	short := map[string]string{
		"github.com/bsm/redislock":           "redislock",
		"github.com/go-redis/redis_rate/v10": "redis_rate",
		"github.com/go-redsync/redsync/v4":   "redsync",
		"github.com/go-sql-driver/mysql":     "go-sql-driver/mysql",
		"github.com/jackc/pgx/v5":            "pgx",
		"github.com/redis/go-redis/v9":       "go-redis",
		"go.etcd.io/etcd/client/v3":          "etcd client",
	}
	list := []string{runtime.Version()}
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, module := range build.Deps {
			if name := short[module.Path]; name != "" {
				list = append(list, name+" "+module.Version)
			}
		}
	}
	return strings.Join(list, ", ")
}
