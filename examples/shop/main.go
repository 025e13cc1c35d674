// Command shop is a small HTTP service built on rowlatch. Any number of
// instances can share one database, with no lock server. README.md has a tour.
package main

import (
	"cmp"
	"context"
	"flag"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rowlatch/rowlatch/examples/shop/api"
	"github.com/rowlatch/rowlatch/examples/shop/store"
)

func main() {
	slog.SetDefault(slog.New(slog.NewTextHandler(os.Stderr, nil)))
	var config store.Config
	var limits api.Limits
	addr := flag.String("addr", "127.0.0.1:8080", "address to listen on")
	// The environment is not the flag's default, because -help prints defaults.
	dsn := flag.String("dsn", "", "database: "+store.DSNForms+" (default $SHOP_DSN, or shop.db)")
	webhook := flag.String("webhook", "", "URL to post events to, in place of standard output")
	flag.DurationVar(&config.PublishWithin, "publish-within", 10*time.Second, "how long an event's receiver may take, and how soon it is tried again")
	flag.DurationVar(&config.PayWithin, "pay-within", 15*time.Minute, "how long an unpaid order keeps its stock and coupon")
	flag.DurationVar(&config.SweepEvery, "sweep-every", 5*time.Second, "how often the leader closes overdue orders")
	flag.DurationVar(&config.LeaderTTL, "leader-ttl", 15*time.Second, "how soon a dead leader is replaced")
	flag.DurationVar(&limits.DuplicateWait, "duplicate-wait", 5*time.Second, "how long a repeated checkout waits for the first")
	flag.IntVar(&limits.Checkouts, "checkouts", 60, "how many checkouts one customer may send in a minute")
	flag.Parse()
	if flag.NArg() > 0 || limits.DuplicateWait <= 0 || limits.Checkouts <= 0 {
		slog.Error("shop takes only flags, and only positive numbers: see -help")
		os.Exit(2)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	if err := run(ctx, *addr, cmp.Or(*dsn, os.Getenv("SHOP_DSN"), "shop.db"), config, limits, publisher(*webhook)); err != nil {
		slog.Error("shop failed", "err", err)
		os.Exit(1)
	}
}

// run serves until ctx ends, and then finishes the requests under way.
func run(ctx context.Context, addr, dsn string, config store.Config, limits api.Limits, publish store.Publisher) error {
	shop, err := store.Open(ctx, dsn, config)
	if err != nil {
		return err
	}
	defer shop.Close()
	handler, err := api.New(shop, limits)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	server := &http.Server{
		Handler:        handler,
		ReadTimeout:    api.Timeout,
		WriteTimeout:   2 * api.Timeout,
		IdleTimeout:    time.Minute,
		MaxHeaderBytes: 16 << 10,
	}
	slog.Info("listening", "url", "http://"+listener.Addr().String())

	g, running := errgroup.WithContext(ctx)
	g.Go(func() error { return shop.Housekeep(running) })
	g.Go(func() error { return shop.Relay(running, publish) })
	g.Go(func() error { return server.Serve(listener) })
	<-running.Done()
	slog.Info("shutting down")
	grace, cancel := context.WithTimeout(context.Background(), server.WriteTimeout)
	defer cancel()
	err = server.Shutdown(grace)
	if failure := g.Wait(); ctx.Err() == nil {
		return failure
	}
	return err
}
