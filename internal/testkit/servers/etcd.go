//go:build unix

package servers

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"regexp"
	"syscall"
)

// Etcd is a cluster of one member, which flushes each write to disk whatever [Config.Durable]
// says. Its DSN is its address. Only the benchmarks need it, so it is not one of [Kinds].
const Etcd Kind = "etcd"

func init() {
	products[Etcd] = product{
		software:  software{program: "etcd", version: regexp.MustCompile(`etcd Version: ([\d.]+)`), apt: "etcd-server"},
		arguments: etcdArguments,
		dsn:       (*Server).Addr,
		ping:      pingEtcd,
		stop:      syscall.SIGTERM,
		orphaned:  syscall.SIGKILL,
	}
}

func etcdArguments(s *Server) ([]string, error) {
	peerPort, err := freePort() // a member listens for peers even if it has none
	client, peer := "http://"+s.Addr(), "http://"+net.JoinHostPort(loopback, peerPort)
	return s.settings("--%s=%s", map[string]string{
		"name":                        "only",
		"data-dir":                    s.DataDir(),
		"listen-client-urls":          client,
		"advertise-client-urls":       client,
		"listen-peer-urls":            peer,
		"initial-advertise-peer-urls": peer,
		"initial-cluster":             "only=" + peer,
		"auto-compaction-retention":   "1h",
		"logger":                      "zap",
		"log-level":                   "error",
	}), err
}

func pingEtcd(ctx context.Context, s *Server) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+s.Addr()+"/health", nil)
	if err != nil {
		return err
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("/health answered %s", response.Status)
	}
	return nil
}
