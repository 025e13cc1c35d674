// Package site connects to the servers that one scenario runs on, and prepares its database.
package site

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"net/url"
	"strings"

	"github.com/go-sql-driver/mysql"
	_ "github.com/jackc/pgx/v5/stdlib" // the driver for set-up and checks
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rowlatch/rowlatch"
)

// Site says where the servers are. Redis and Etcd may be empty if no contender needs them.
type Site struct {
	Dialect     rowlatch.Dialect
	DSN         string // a postgres:// URL, or go-sql-driver's form
	Redis, Etcd string // host:port
	StockKey    string // names the hash of a contender that keeps its stock in Redis
}

// Admin opens a pool of database/sql, as the site's account.
func (s Site) Admin() (*sql.DB, error) {
	if s.Dialect == rowlatch.MySQL {
		return sql.Open("mysql", s.DSN)
	}
	return sql.Open("pgx", s.DSN)
}

// EtcdClient opens a client of the site's etcd.
func (s Site) EtcdClient() (*clientv3.Client, error) {
	return clientv3.New(clientv3.Config{Endpoints: []string{s.Etcd}})
}

// Scratch creates an empty database. It returns the site that uses it, and a function that drops it.
func (s Site) Scratch(ctx context.Context) (Site, func() error, error) {
	name := "rowlatch_bench_" + strings.ToLower(rand.Text()[:8])
	scratch, err := s.editDSN(func(_, database *string) { *database = name })
	if err != nil {
		return s, nil, err
	}
	admin, err := s.Admin()
	if err != nil {
		return s, nil, err
	}
	if _, err := admin.ExecContext(ctx, "CREATE DATABASE "+name); err != nil {
		return s, nil, errors.Join(err, admin.Close())
	}
	drop := "DROP DATABASE " + name
	if s.Dialect == rowlatch.Postgres {
		drop += " WITH (FORCE)"
	}
	return scratch, func() error {
		_, err := admin.ExecContext(context.WithoutCancel(ctx), drop)
		return errors.Join(err, admin.Close())
	}, nil
}

// errNoURL stands in for the parser's error, which would quote the password.
var errNoURL = errors.New("PostgreSQL must be given as a postgres:// URL")

func (s Site) editDSN(edit func(addr, database *string)) (Site, error) {
	if s.Dialect == rowlatch.MySQL {
		config, err := mysql.ParseDSN(s.DSN)
		if err != nil {
			return s, err
		}
		edit(&config.Addr, &config.DBName)
		s.DSN = config.FormatDSN()
		return s, nil
	}
	u, err := url.Parse(s.DSN)
	if err != nil || u.Host == "" {
		return s, errNoURL
	}
	edit(&u.Host, &u.Path)
	s.DSN = u.String()
	return s, nil
}
