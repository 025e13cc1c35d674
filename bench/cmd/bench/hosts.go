package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/bench/internal/report"
	"github.com/rowlatch/rowlatch/bench/internal/site"
	"github.com/rowlatch/rowlatch/internal/testkit/servers"
)

// hosts provides each server when it is first needed.
type hosts struct {
	reuse   bool
	machine string // its description
	started map[servers.Kind]*servers.Server
}

func newHosts(ctx context.Context, dir string, reuse bool) (*hosts, error) {
	machine, err := site.Machine(ctx)
	if err != nil {
		return nil, err
	}
	h := &hosts{reuse: reuse, machine: machine, started: map[servers.Kind]*servers.Server{}}
	if reuse {
		return h, nil
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return nil, err
	}
	flush, err := site.FlushTime(ctx, dir)
	if err != nil {
		return nil, fmt.Errorf("--dir: %w", err)
	}
	h.machine += "; an 8 KiB append and fsync takes " + report.Milliseconds(flush)
	return h, os.Setenv("TMPDIR", dir) // where package servers keeps its data
}

func (h *hosts) dsn(ctx context.Context, kind servers.Kind) (string, error) {
	if h.reuse {
		if dsn := os.Getenv(kind.EnvVar()); dsn != "" {
			return dsn, nil
		}
		return "", fmt.Errorf("--reuse needs %s, which scripts/bench serve prints", kind.EnvVar())
	}
	if h.started[kind] == nil {
		progress("Starting %s.", kind)
		// Redis stays in memory, where it is fastest and where locks are usually kept.
		config := servers.Config{Kind: kind, Durable: kind != servers.Redis}
		if kind == servers.MySQL {
			config.Settings = map[string]string{"skip_log_bin": "0"} // the tests' servers have no binary log
		}
		server, err := servers.Start(ctx, config)
		if err != nil {
			return "", err
		}
		h.started[kind] = server
	}
	return h.started[kind].DSN(), nil
}

// site provides the database, and the other servers that the heats need.
func (h *hosts) site(ctx context.Context, database servers.Kind, heats []heat) (s site.Site, err error) {
	s.Dialect = rowlatch.Postgres
	if database == servers.MySQL {
		s.Dialect = rowlatch.MySQL
	}
	if s.DSN, err = h.dsn(ctx, database); err != nil {
		return s, err
	}
	addrs := map[servers.Kind]*string{servers.Redis: &s.Redis, servers.Etcd: &s.Etcd}
	for _, heat := range heats {
		for _, c := range heat.contenders {
			if addr := addrs[c.Needs]; addr != nil {
				if *addr, err = h.dsn(ctx, c.Needs); err != nil {
					return s, err
				}
			}
		}
	}
	return s, nil
}

func (h *hosts) close() (err error) {
	for _, server := range h.started {
		err = errors.Join(err, server.Close())
	}
	return err
}

func serve(ctx context.Context, dir string) (err error) {
	h, err := newHosts(ctx, dir, false)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, h.close()) }()
	for _, kind := range []servers.Kind{servers.Postgres, servers.MySQL, servers.Redis, servers.Etcd} {
		dsn, err := h.dsn(ctx, kind)
		if err != nil {
			return err
		}
		fmt.Printf("export %s='%s'\n", kind.EnvVar(), dsn)
	}
	progress("Ready. An interrupt stops the servers.")
	<-ctx.Done()
	return nil
}
