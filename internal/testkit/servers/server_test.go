//go:build linux

package servers

import (
	"bufio"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func start(t *testing.T, config Config) *Server {
	t.Helper()
	Need(t, config.Kind)
	s, err := Start(t.Context(), config)
	must(t, err)
	t.Cleanup(func() {
		must(t, s.Close())
		if _, err := os.Stat(s.dir); !os.IsNotExist(err) {
			t.Errorf("%s was left behind", s.dir)
		}
	})
	return s
}

// open connects anew for each statement, so that it outlasts a restart.
func open(t *testing.T, s *Server) *sql.DB {
	t.Helper()
	driver := "mysql"
	if strings.HasPrefix(s.DSN(), "postgres:") {
		driver = "pgx"
	}
	db, err := sql.Open(driver, s.DSN())
	must(t, err)
	db.SetMaxIdleConns(0)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func expect(t *testing.T, db *sql.DB, query, want string) {
	t.Helper()
	var got string
	must(t, db.QueryRow(query).Scan(&got))
	if got != want {
		t.Errorf("%s gave %s, expected %s", query, got, want)
	}
}

func listening(addr string) bool {
	conn, err := net.Dial("tcp", addr)
	return err == nil && conn.Close() == nil
}

func TestDurableServerSurvivesKillAndStop(t *testing.T) {
	for kind, show := range map[Kind]string{
		Postgres: "SHOW max_connections", MySQL: "SELECT @@max_connections", MariaDB: "SELECT @@max_connections",
	} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			s := start(t, Config{Kind: kind, Durable: true, Settings: map[string]string{"max_connections": "33"}})
			db := open(t, s)
			_, err := db.Exec("CREATE TABLE kept AS SELECT 7 AS n")
			must(t, err)

			children := descendants(s.process.cmd.Process.Pid)
			if kind == Postgres && len(children) == 0 {
				t.Error("found none of PostgreSQL's children")
			}
			s.Kill()
			for _, pid := range children {
				if args, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid)); len(args) > 0 {
					t.Errorf("%s survived", args)
				}
			}
			must(t, s.Restart(t.Context()))
			expect(t, db, "SELECT n FROM kept", "7")

			must(t, s.Stop())
			if listening(s.Addr()) {
				t.Error("still listening after Stop")
			}
			must(t, s.Restart(t.Context()))
			expect(t, db, show, "33")
		})
	}
}

func TestUpstream(t *testing.T) {
	t.Parallel()
	primary := start(t, Config{Kind: Postgres, DebianPostgres: os.Getenv("ROWLATCH_TEST_DEBIAN_POSTGRES") != ""})
	standby := start(t, Config{Kind: Postgres, Upstream: primary, DebianPostgres: primary.config.DebianPostgres})
	expect(t, open(t, standby), "SELECT pg_is_in_recovery()", "true")

	bouncer := start(t, Config{Kind: PgBouncer, Upstream: primary})
	must(t, bouncer.Restart(t.Context()))
	expect(t, open(t, bouncer), "SHOW port", primary.port)
}

func TestFailedStartQuotesTheLog(t *testing.T) {
	Need(t, Redis)
	_, err := Start(t.Context(), Config{Kind: Redis, Settings: map[string]string{"no-such-setting": "1"}})
	if err == nil || errors.Is(err, ErrNotInstalled) || !strings.Contains(err.Error(), "no-such-setting") {
		t.Errorf("got %v, expected an error that names the setting", err)
	}
}

func TestServerDiesWithItsParent(t *testing.T) {
	const envParent = "ROWLATCH_TEST_BE_PARENT"
	Need(t, Redis)
	if os.Getenv(envParent) != "" {
		s := start(t, Config{Kind: Redis})
		fmt.Println(s.Addr(), s.dir)
		time.Sleep(time.Minute)
		return
	}
	parent := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	parent.Env = append(os.Environ(), envParent+"=1")
	out, err := parent.StdoutPipe()
	must(t, err)
	must(t, parent.Start())
	line, err := bufio.NewReader(out).ReadString('\n')
	must(t, err)
	addr, dir, _ := strings.Cut(strings.TrimSpace(line), " ")
	if !listening(addr) {
		t.Fatalf("the parent started no server: %s", line)
	}
	defer os.RemoveAll(dir)

	must(t, parent.Process.Kill())
	_ = parent.Wait()
	for deadline := time.Now().Add(30 * time.Second); listening(addr); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the server outlived its parent")
		}
	}
}
