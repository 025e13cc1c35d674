package testdb

import (
	"context"
	"net"
	"regexp"
	"sync"
	"testing"
)

// Proxy is a TCP proxy on loopback that breaks on demand. Its methods are safe for concurrent use.
//
//	proxy := db.Proxy(t)
//	pool := db.Open(t, testdb.Addr(proxy.Addr()))
//	proxy.CutAfterCommit()
type Proxy struct {
	listener net.Listener
	upstream string
	workers  sync.WaitGroup

	mu         sync.Mutex
	changed    *sync.Cond // signalled on a thaw and on a cut
	links      map[*link]bool
	frozen     bool
	refusing   bool
	roundTrips int
	trap       *trap
}

// A link is one proxied connection. Proxy.mu guards asked and trap.
type link struct {
	client, server net.Conn
	asked          bool  // the client spoke last
	trap           *trap // set once the awaited request has passed
}

type trap struct {
	request *regexp.Regexp
	sprung  chan struct{}
}

// Proxy starts a proxy to the target's server. Not for SQLite.
func (db *Target) Proxy(t testing.TB) *Proxy {
	t.Helper()
	addr, err := db.serverAddr()
	check(t, err)
	return NewProxy(t, addr)
}

// NewProxy starts a proxy to an address. When the test ends it thaws, so that cleanups can reach
// the server, and later closes.
func NewProxy(t testing.TB, upstream string) *Proxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	p := &Proxy{listener: listener, upstream: upstream, links: map[*link]bool{}}
	p.changed = sync.NewCond(&p.mu)
	p.workers.Go(p.serve)
	context.AfterFunc(t.Context(), p.Thaw)
	t.Cleanup(func() {
		_ = listener.Close()
		p.Refuse()
		p.Cut()
		p.workers.Wait()
	})
	return p
}

// Addr is the proxy's host and port, for the [Addr] option.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// Freeze holds back everything in both directions, on old and new connections, until
// [Proxy.Thaw]. Neither end learns that the other has closed.
func (p *Proxy) Freeze() { p.change(func() { p.frozen = true }) }

// Thaw delivers what was held back and resumes forwarding.
func (p *Proxy) Thaw() { p.change(func() { p.frozen = false }) }

// Refuse closes each new connection at once, until [Proxy.Accept]. Open ones are left alone.
func (p *Proxy) Refuse() { p.change(func() { p.refusing = true }) }

// Accept undoes [Proxy.Refuse].
func (p *Proxy) Accept() { p.change(func() { p.refusing = false }) }

// Cut closes every open connection at both ends. New ones still succeed.
func (p *Proxy) Cut() {
	p.change(func() {
		for l := range p.links {
			p.drop(l)
		}
	})
}

// commitRequest matches COMMIT as a whole statement: after the header of a PostgreSQL or MySQL
// message, and up to its end. "READ COMMITTED" and "synchronous_commit" do not match.
var commitRequest = regexp.MustCompile(`(?i)[\x00-\x0f]commit;?(\x00|$)`)

// CutAfterCommit forwards the next COMMIT from any client, and cuts that connection in place of
// forwarding the answer. So the transaction commits, and the client cannot know. The channel is
// closed at the cut.
func (p *Proxy) CutAfterCommit() <-chan struct{} { return p.cutAfter(commitRequest) }

// CutAfter is [Proxy.CutAfterCommit] for the next request that contains text, in any case.
// A prepared statement's SQL travels only when it is prepared, so to lose the answer to its
// execution, match one of its string arguments.
func (p *Proxy) CutAfter(text string) <-chan struct{} {
	return p.cutAfter(regexp.MustCompile("(?i)" + regexp.QuoteMeta(text)))
}

func (p *Proxy) cutAfter(request *regexp.Regexp) <-chan struct{} {
	next := &trap{request: request, sprung: make(chan struct{})}
	p.change(func() { p.trap = next })
	return next.sprung
}

// Conns counts the open connections.
func (p *Proxy) Conns() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.links)
}

// RoundTrips counts the times that the server has answered a client, including while it connects.
func (p *Proxy) RoundTrips() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.roundTrips
}

func (p *Proxy) change(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	f()
	p.changed.Broadcast()
}

// drop needs p.mu.
func (p *Proxy) drop(l *link) {
	delete(p.links, l)
	_ = l.client.Close()
	_ = l.server.Close()
	if l.trap != nil {
		close(l.trap.sprung)
		l.trap = nil
	}
}

func (p *Proxy) serve() {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		p.change(func() { p.connect(client) })
	}
}

// connect needs p.mu, so that no link appears after a Refuse.
func (p *Proxy) connect(client net.Conn) {
	if p.refusing {
		_ = client.Close()
		return
	}
	server, err := net.DialTimeout("tcp", p.upstream, Patience)
	if err != nil {
		_ = client.Close()
		return
	}
	l := &link{client: client, server: server}
	p.links[l] = true
	p.workers.Go(func() { p.forward(l, client, server) })
	p.workers.Go(func() { p.forward(l, server, client) })
}

func (p *Proxy) forward(l *link, from, to net.Conn) {
	defer p.change(func() { p.drop(l) })
	buf := make([]byte, 32<<10)
	for {
		n, err := from.Read(buf)
		if !p.admit(l, from == l.client, buf[:n]) || err != nil {
			return
		}
		if _, err := to.Write(buf[:n]); err != nil {
			return
		}
	}
}

// admit waits out a freeze, and then says whether the data may pass.
func (p *Proxy) admit(l *link, fromClient bool, data []byte) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.frozen && p.links[l] {
		p.changed.Wait()
	}
	if !p.links[l] {
		return false
	}
	if fromClient && p.trap != nil && p.trap.request.Match(data) {
		l.trap, p.trap = p.trap, nil
	}
	if !fromClient && l.asked {
		p.roundTrips++
	}
	l.asked = fromClient
	return fromClient || l.trap == nil
}
