package link

import (
	"errors"
	"io"
	"net"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch/internal/testkit/servers"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// connect returns a link and the two ends of a connection through it.
func connect(t *testing.T) (l *Link, client, server net.Conn) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	addr, err := servers.FreeAddr()
	must(t, err)
	l, err = New(addr, listener.Addr().String())
	must(t, err)
	t.Cleanup(l.Close)
	client, err = net.Dial("tcp", l.Addr())
	must(t, err)
	server, err = listener.Accept()
	must(t, err)
	for _, conn := range []net.Conn{client, server} {
		must(t, conn.SetDeadline(time.Now().Add(time.Minute)))
		t.Cleanup(func() { _ = conn.Close() })
	}
	return l, client, server
}

func send(t *testing.T, conn net.Conn, text string) {
	t.Helper()
	_, err := io.WriteString(conn, text)
	must(t, err)
}

// expectRest reads until the connection closes.
func expectRest(t *testing.T, conn net.Conn, want string) {
	t.Helper()
	if got, err := io.ReadAll(conn); string(got) != want || err != nil {
		t.Errorf("read %q and then %v, expected %q and a close", got, err, want)
	}
}

func TestCutBeforeKeepsTheRequestFromTheServer(t *testing.T) {
	l, client, server := connect(t)
	l.SetTrap(func([]byte) Verdict { return CutBefore })
	send(t, client, "commit")
	expectRest(t, server, "")
	expectRest(t, client, "")
}

func TestCutAfterKeepsTheAnswerFromTheClient(t *testing.T) {
	l, client, server := connect(t)
	l.SetTrap(func([]byte) Verdict { return CutAfter })
	send(t, client, "commit")
	_, err := io.ReadFull(server, make([]byte, len("commit")))
	must(t, err)
	send(t, server, "done")
	expectRest(t, client, "")
	if l.Cuts() != 1 {
		t.Errorf("counted %d cuts, expected 1", l.Cuts())
	}
}

func TestFreezeDeliversLate(t *testing.T) {
	l, client, server := connect(t)
	thaw := l.Freeze()
	send(t, client, "write")
	must(t, client.Close())
	must(t, server.SetDeadline(time.Now().Add(100*time.Millisecond)))
	if n, err := server.Read(make([]byte, 1)); n > 0 || errors.Is(err, io.EOF) {
		t.Fatalf("a frozen link passed %d bytes and %v", n, err)
	}
	must(t, server.SetDeadline(time.Now().Add(time.Minute)))
	thaw()
	expectRest(t, server, "write")
}
