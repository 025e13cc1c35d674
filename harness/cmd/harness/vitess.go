package main

import (
	"context"
	"fmt"
	"log"

	"github.com/rowlatch/rowlatch/internal/testkit/gate"
	"github.com/rowlatch/rowlatch/internal/testkit/servers"
)

// provideVitess starts Vitess over a MySQL server of its own, and narrows the tests to it.
// The caller closes the fleet, even after an error.
func provideVitess(ctx context.Context) (*fleet, error) {
	f := &fleet{}
	log.Print("building Vitess, which takes minutes the first time")
	if err := servers.BuildVitess(ctx, "harness/_vitess"); err != nil {
		return f, fmt.Errorf("build Vitess: %w", err)
	}
	mysql, err := servers.Start(ctx, servers.Config{Kind: servers.MySQL})
	if err != nil {
		return f, err
	}
	f.running = append(f.running, server{kind: servers.MySQL, dsn: mysql.DSN(), detail: mysql.Version() + ", beneath Vitess", close: mysql.Close})
	vitess, err := servers.Start(ctx, servers.Config{Kind: servers.Vitess, Upstream: mysql})
	if err != nil {
		return f, err
	}
	f.running = append(f.running, server{kind: servers.Vitess, dsn: vitess.DSN(), detail: vitess.Version(), close: vitess.Close})
	status, err := vitess.StatusURL()
	f.env = []string{gate.EnvOnly + "=vitess", gate.EnvVitessStatus + "=" + status}
	return f, err
}
