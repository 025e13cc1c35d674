//go:build unix

package servers

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"regexp"
	"strings"
	"syscall"
)

var redis = product{
	software: software{program: "redis-server", version: regexp.MustCompile(`v=([\d.]+)`), apt: "redis-server"},
	initialise: func(_ context.Context, s *Server) error {
		if err := os.Mkdir(s.DataDir(), 0o700); err != nil {
			return err
		}
		return s.own(s.DataDir())
	},
	arguments: func(s *Server) ([]string, error) {
		settings := s.settings("%s %s\n", map[string]string{
			"bind":        loopback,
			"port":        s.port,
			"dir":         fmt.Sprintf("%q", s.DataDir()),
			"save":        `""`,
			"appendonly":  s.ifDurable("yes", "no"),
			"appendfsync": "always",
		})
		return []string{s.path("redis.conf")}, s.write("redis.conf", strings.Join(settings, ""))
	},
	dsn:      (*Server).Addr,
	ping:     pingRedis,
	stop:     syscall.SIGTERM,
	orphaned: syscall.SIGKILL,
}

func pingRedis(ctx context.Context, s *Server) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", s.Addr())
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if _, err := io.WriteString(conn, "PING\r\n"); err != nil {
		return err
	}
	answer, err := bufio.NewReader(conn).ReadString('\n')
	if err == nil && answer != "+PONG\r\n" {
		return fmt.Errorf("PING answered %q", answer)
	}
	return err
}
