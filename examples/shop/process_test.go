//go:build unix

package main

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/rowlatch/rowlatch/examples/shop/store"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

// process is the shop's real main, in a copy of the test binary.
type process struct {
	cmd    *exec.Cmd
	exited chan struct{}
	mu     sync.Mutex
	output bytes.Buffer
}

func (p *process) Write(b []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.Write(b)
}

func (p *process) log() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.String()
}

func start(t *testing.T, dsn string, flags ...string) *process {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	p := &process{cmd: exec.CommandContext(t.Context(), self, append([]string{"-addr=127.0.0.1:0"}, flags...)...), exited: make(chan struct{})}
	p.cmd.Env = append(os.Environ(), envMain+"=1", "SHOP_DSN="+dsn, "GORACE=atexit_sleep_ms=0 halt_on_error=1")
	p.cmd.Dir, p.cmd.Stdout, p.cmd.Stderr = t.TempDir(), p, p
	if err := p.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		_ = p.cmd.Wait() // ProcessState has the outcome
		close(p.exited)
	}()
	t.Cleanup(func() {
		<-p.exited
		if t.Failed() {
			t.Logf("process %d:\n%s", p.cmd.Process.Pid, p.log())
		}
	})
	return p
}

var listening = regexp.MustCompile(`msg=listening url=(\S+)\n`)

func (p *process) client(t *testing.T) client {
	t.Helper()
	testdb.Eventually(t, "the shop to listen", func() bool { return listening.MatchString(p.log()) })
	return client{t, listening.FindStringSubmatch(p.log())[1]}
}

func (p *process) signal(t *testing.T, signal syscall.Signal) {
	t.Helper()
	if err := p.cmd.Process.Signal(signal); err != nil {
		t.Fatal(err)
	}
}

func (p *process) kill(t *testing.T) {
	t.Helper()
	p.signal(t, syscall.SIGKILL)
	p.wantExit(t, -1)
}

func (p *process) running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

func (p *process) wantExit(t *testing.T, code int) {
	t.Helper()
	<-p.exited
	if got := p.cmd.ProcessState.ExitCode(); got != code {
		t.Errorf("exit code %d, want %d", got, code)
	}
}

func TestShutdownFinishesRequests(t *testing.T) {
	p := start(t, "")
	c := p.client(t)
	if _, err := os.Stat(filepath.Join(p.cmd.Dir, "shop.db")); err != nil {
		t.Errorf("the default database: %v", err)
	}
	conn, err := net.Dial("tcp", strings.TrimPrefix(c.url, "http://"))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	// The server asks for the body once the handler is running.
	fmt.Fprintf(conn, "POST /products HTTP/1.1\r\nHost: shop\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n", len(product(1)))
	if _, err := io.ReadFull(conn, make([]byte, len("HTTP/1.1 100 Continue\r\n\r\n"))); err != nil {
		t.Fatal(err)
	}
	p.signal(t, syscall.SIGTERM)
	testdb.Eventually(t, "the shutdown to begin", func() bool { return strings.Contains(p.log(), "shutting down") })
	fmt.Fprint(conn, product(1))
	if answer, _ := io.ReadAll(conn); !bytes.Contains(answer, []byte(http.StatusText(http.StatusCreated))) {
		t.Errorf("got %q, want 201", answer)
	}
	p.wantExit(t, 0)
}

func TestEventsArePrintedByDefault(t *testing.T) {
	p := start(t, "")
	c := p.client(t)
	c.addProduct(1)
	order := strings.TrimSpace(c.checkout("k", cart(1, "")).want(201).body)
	testdb.Eventually(t, "the event", func() bool { return strings.Contains(p.log(), `{"id":1,"order":`+order+"}\n") })
}

func TestNoPasswordInTheLog(t *testing.T) {
	refusing := testdb.NewProxy(t, "")
	refusing.Refuse()
	for _, form := range []string{
		"postgres://app:s3cret@%s/shop", "postgres://app:s3cret/x@%s/shop", "postgres://app:s3cret@%s/shop?sslmode=bad",
		"mysql://app:s3cret@%s/shop", "app:s3cret@tcp(%s)/shop", "app:s3cret@tcp(%s", "oracle://app:s3cret@%s/shop.db",
	} {
		p := start(t, fmt.Sprintf(form, refusing.Addr()))
		if p.wantExit(t, 1); strings.Contains(p.log(), "s3cret") || !strings.Contains(p.log(), "shop failed") {
			t.Errorf("%s: want a failure without the password", form)
		}
	}
	p := start(t, "app:s3cret@tcp("+refusing.Addr()+")/shop", "-help")
	if p.wantExit(t, 0); strings.Contains(p.log(), "s3cret") {
		t.Error("the help shows the password")
	}
}

func TestOtherClientsParametersAreRefused(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		proxy := db.Proxy(t)
		for _, parameter := range []string{"useSSL=true", "ssl-mode=REQUIRED", "amp;tls=true", "charset=utf8mb4;tls=true", "pwd=s3cret"} {
			_, err := store.Open(t.Context(), db.DSNWith(t, testdb.Addr(proxy.Addr()))+"&"+parameter, testConfig().Config)
			if err == nil || strings.Contains(err.Error(), "s3cret") || proxy.RoundTrips() > 0 {
				t.Errorf("%s: %v, after %d round trips", parameter, err, proxy.RoundTrips())
			}
		}
	}, everyServer, testdb.NotSQLite)
}
