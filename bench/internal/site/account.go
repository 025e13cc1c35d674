package site

import (
	"context"
	"crypto/rand"
	"errors"
	"net/url"
	"strings"

	"github.com/go-sql-driver/mysql"

	"github.com/rowlatch/rowlatch"
)

// Limited creates an account that may only read and write [Counters], [Products] and [Orders]. It
// returns the site as that account reaches it, and a function that drops the account.
func (s Site) Limited(ctx context.Context) (_ Site, drop func() error, err error) {
	name, password := "rowlatch_bench_"+strings.ToLower(rand.Text()[:8]), rand.Text()
	limited, create, drops := s, "IDENTIFIED BY", []string{"DROP USER " + name}
	if s.Dialect == rowlatch.MySQL {
		config, err := mysql.ParseDSN(s.DSN)
		if err != nil {
			return s, nil, err
		}
		config.User, config.Passwd = name, password
		limited.DSN = config.FormatDSN()
	} else {
		u, err := url.Parse(s.DSN)
		if err != nil {
			return s, nil, errNoURL
		}
		u.User = url.UserPassword(name, password)
		limited.DSN, create, drops = u.String(), "PASSWORD", append([]string{"DROP OWNED BY " + name}, drops...)
	}
	statements := []string{"CREATE USER " + name + " " + create + " '" + password + "'"}
	for _, table := range []rowlatch.Table{Counters, Products, Orders} {
		statements = append(statements, "GRANT SELECT, INSERT, UPDATE, DELETE ON "+table.Name+" TO "+name)
	}
	err = s.exec(ctx, statements...)
	return limited, func() error { return s.exec(context.WithoutCancel(ctx), drops...) }, err
}

func (s Site) exec(ctx context.Context, statements ...string) error {
	admin, err := s.Admin()
	if err != nil {
		return err
	}
	for i := 0; i < len(statements) && err == nil; i++ {
		_, err = admin.ExecContext(ctx, statements[i])
	}
	return errors.Join(err, admin.Close())
}
