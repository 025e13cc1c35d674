//go:build unix

package servers

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	mathrand "math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"
)

const (
	loopback     = "127.0.0.1"
	startTimeout = 3 * time.Minute
	stopTimeout  = time.Minute
)

// A product is what differs between kinds of server.
type product struct {
	software   software
	initialise func(context.Context, *Server) error // optional; runs once
	arguments  func(*Server) ([]string, error)      // runs before each start
	dsn        func(*Server) string
	ping       func(context.Context, *Server) error
	stop       syscall.Signal // shuts down cleanly, without waiting for clients
	orphaned   syscall.Signal // sent when the parent dies
}

var products = map[Kind]product{
	Postgres:  postgres,
	PgBouncer: pgbouncer,
	MySQL:     mysqlServer,
	MariaDB:   mariadb,
	Redis:     redis,
}

// Server is a server that this process started. Stop, Kill, Restart and Close must not be called
// concurrently.
type Server struct {
	config  Config
	product product
	program installed
	account *syscall.Credential // nil to run as the current user
	dir     string
	port    string
	process *process // nil while stopped
}

// Start starts a new, empty server and waits until it answers. The context bounds the start, not
// the server's life. The caller must call [Server.Close].
func Start(ctx context.Context, config Config) (*Server, error) {
	s := &Server{config: config}
	if err := s.create(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("start %s: %w", config.Kind, err), s.Close())
	}
	return s, nil
}

var plainPassword = regexp.MustCompile(`^[[:alnum:]]+$`)

func (s *Server) create(ctx context.Context) (err error) {
	var known bool
	if s.product, known = products[s.config.Kind]; !known {
		return fmt.Errorf("unknown kind of server; the kinds are %v", Kinds)
	}
	if s.config.Kind == Postgres && s.config.DebianPostgres {
		s.product.software = debianPostgres
	}
	if s.config.Upstream != nil {
		s.config.Password = cmp.Or(s.config.Password, s.config.Upstream.config.Password)
	}
	s.config.Password = cmp.Or(s.config.Password, rand.Text())
	if !plainPassword.MatchString(s.config.Password) {
		return errors.New("the password must consist of letters and digits")
	}
	if s.account, err = serviceAccount(); err != nil {
		return err
	}
	if s.program, err = s.product.software.ensure(ctx, s.account); err != nil {
		return err
	}
	if s.dir, err = os.MkdirTemp("", "rowlatch-"+string(s.config.Kind)+"-"); err != nil {
		return err
	}
	if err := s.own(s.dir); err != nil {
		return err
	}
	if s.port, err = freePort(); err != nil {
		return err
	}
	if s.product.initialise != nil {
		if err := s.product.initialise(ctx, s); err != nil {
			return err
		}
	}
	return s.Restart(ctx)
}

// Addr is the server's host and port.
func (s *Server) Addr() string { return net.JoinHostPort(loopback, s.port) }

// Port is the server's port on loopback.
func (s *Server) Port() int {
	port, _ := strconv.Atoi(s.port) // freePort made it from a number
	return port
}

// DSN connects as [User]: a URL for PostgreSQL and PgBouncer, go-sql-driver's form for MySQL and
// MariaDB, and the address for Redis, which has no accounts.
func (s *Server) DSN() string { return s.product.dsn(s) }

// Version is the version number of the server's program.
func (s *Server) Version() string { return s.program.version }

// DataDir is the folder that holds the server's data.
func (s *Server) DataDir() string { return s.path("data") }

// LogFile is the file that receives the server's output.
func (s *Server) LogFile() string { return s.path("server.log") }

// Restart starts the server again on the same port and data, and waits until it answers. It first
// stops the server if that is running.
func (s *Server) Restart(ctx context.Context) error {
	if err := s.Stop(); err != nil {
		return err
	}
	args, err := s.product.arguments(s)
	if err != nil {
		return err
	}
	cmd := s.command(context.WithoutCancel(ctx), s.program.path, args...)
	if s.process, err = launch(cmd, s.LogFile()); err != nil {
		return err
	}
	if err := s.awaitReady(ctx); err != nil {
		s.Kill()
		log, _ := os.ReadFile(s.LogFile())
		return fmt.Errorf("%w; the log ends:\n%s", err, log[max(0, len(log)-2000):])
	}
	return nil
}

func (s *Server) awaitReady(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		err := s.product.ping(ctx, s)
		if err == nil {
			return nil
		}
		select {
		case <-s.process.done:
			return fmt.Errorf("the server ended while starting (%s)", s.process.cmd.ProcessState)
		case <-ctx.Done():
			return fmt.Errorf("the server does not answer: %w: %w", ctx.Err(), err)
		case <-time.After(50 * time.Millisecond):
		}
	}
}

// Stop shuts the server down cleanly and waits for it to end. A server that takes more than a
// minute is killed, and that is an error. Stopping a stopped server does nothing.
func (s *Server) Stop() error {
	if s.process == nil {
		return nil
	}
	defer s.Kill()
	if !s.process.signalAndWait(s.product.stop, stopTimeout) {
		return fmt.Errorf("%s did not stop within %v and was killed", s.config.Kind, stopTimeout)
	}
	return nil
}

// Kill sends SIGKILL to the server and all its processes, and waits for them to end.
func (s *Server) Kill() {
	if s.process != nil {
		s.process.killTree()
		s.process = nil
	}
}

// Pause suspends the server's process with SIGSTOP until resume is called. Its port stays open.
func (s *Server) Pause() (resume func()) {
	process := s.process.cmd.Process
	_ = process.Signal(syscall.SIGSTOP) // either fails only if the process has ended
	return func() { _ = process.Signal(syscall.SIGCONT) }
}

// Close ends the server and removes its data.
func (s *Server) Close() error {
	if s.process != nil {
		// The data is about to go, so the quickest exit that frees shared memory will do.
		s.process.signalAndWait(s.product.orphaned, stopTimeout)
		s.Kill()
	}
	return os.RemoveAll(s.dir)
}

func (s *Server) path(name string) string { return filepath.Join(s.dir, name) }

// own gives a file to the account that the server runs as.
func (s *Server) own(path string) error {
	if s.account == nil {
		return nil
	}
	return os.Chown(path, int(s.account.Uid), int(s.account.Gid))
}

// write creates a file that only the server can read.
func (s *Server) write(name, text string) error {
	if err := os.WriteFile(s.path(name), []byte(text), 0o600); err != nil {
		return err
	}
	return s.own(s.path(name))
}

// settings lays the configured settings over the defaults, and formats each name and value.
func (s *Server) settings(format string, defaults map[string]string) []string {
	maps.Copy(defaults, s.config.Settings)
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(defaults)) {
		lines = append(lines, fmt.Sprintf(format, name, defaults[name]))
	}
	return lines
}

// ifDurable picks the value of a setting that trades safety for speed.
func (s *Server) ifDurable(safe, fast string) string {
	if s.config.Durable {
		return safe
	}
	return fast
}

// portsTried keeps this process from picking the port of one of its servers that is down.
var portsTried sync.Map

// freePort picks a port below the range that the kernel gives to outgoing connections, so that
// no client takes it while the server is starting or down.
func freePort() (port string, err error) {
	for range 100 {
		port = strconv.Itoa(12000 + mathrand.IntN(20000))
		if _, tried := portsTried.LoadOrStore(port, true); tried {
			continue
		}
		var l net.Listener
		if l, err = net.Listen("tcp", net.JoinHostPort(loopback, port)); err == nil {
			return port, l.Close()
		}
	}
	return "", errors.Join(errors.New("found no free port"), err)
}
