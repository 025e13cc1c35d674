// Package servers runs real database servers for tests and benchmarks, on Linux and macOS.
//
// [Start] finds a server's programs, installs them if they are missing, initialises a temporary
// folder, starts the server on a free loopback port and waits until it answers:
//
//	pg, err := servers.Start(ctx, servers.Config{Kind: servers.Postgres, Durable: true})
//	defer pg.Close()
//	bouncer, err := servers.Start(ctx, servers.Config{Kind: servers.PgBouncer, Upstream: pg})
//	defer bouncer.Close()
//
// [Server.Stop] and [Server.Kill] keep the data and the port for [Server.Restart].
// [Server.Close] removes them. On Linux a server also dies with the process that started it.
//
// [StartPair], [StartGalera] and [StartGroup] start several servers that replicate.
//
// A test calls [Need] or [NeedGalera] first, which ends it if it cannot have its servers.
//
// Programs are looked for on PATH, in Debian's locations and in the cache folder. MariaDB,
// PgBouncer and Redis are installed with apt-get; PostgreSQL 18 and MySQL 8.4 come from
// conda-forge, with micromamba, and go in the cache folder: rowlatch under [os.UserCacheDir].
//
// PostgreSQL and PgBouncer refuse to run as root, so root runs every server as "nobody". That
// user cannot read root's home, so root's cache folder is /var/cache/rowlatch.
package servers
