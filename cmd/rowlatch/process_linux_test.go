package main

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

// running is the command as a process of its own.
type running struct {
	*exec.Cmd
	in  io.Writer
	out *bufio.Reader
}

// script returns "rowlatch run job -- sh -c text", in a new session.
func (c cli) script(t *testing.T, text string, flags ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], append(append([]string{"run"}, flags...), "job", "--", "sh", "-c", text)...)
	cmd.Env = append(os.Environ(), asMain+"=1", "DATABASE_URL="+string(c), "GORACE=atexit_sleep_ms=0")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return cmd
}

// start joins the output and the errors in one pipe.
func start(t *testing.T, cmd *exec.Cmd) *running {
	r, w, err := os.Pipe()
	must(t, err)
	defer w.Close()
	t.Cleanup(func() { r.Close() })
	must(t, r.SetDeadline(time.Now().Add(2*testdb.Patience)))
	cmd.Stdout, cmd.Stderr = w, w
	in, err := cmd.StdinPipe()
	must(t, err)
	must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	return &running{cmd, in, bufio.NewReader(r)}
}

// line returns the rest of the next line that has the prefix.
func (p *running) line(t *testing.T, prefix string) string {
	t.Helper()
	for seen := ""; ; {
		text, err := p.out.ReadString('\n')
		if _, rest, ok := strings.Cut(text, prefix); ok {
			return strings.TrimSpace(rest)
		}
		if seen += text; err != nil {
			t.Fatalf("no line with %q: %v\n%s", prefix, err, seen)
		}
	}
}

func (p *running) send(t *testing.T, text string) {
	_, err := io.WriteString(p.in, text)
	must(t, err)
}

func (p *running) exits(t *testing.T, code int) {
	t.Helper()
	defer time.AfterFunc(2*testdb.Patience, func() { _ = p.Process.Kill() }).Stop()
	if _ = p.Wait(); p.ProcessState.ExitCode() != code {
		rest, _ := io.ReadAll(p.out)
		t.Fatalf("%v, want exit code %d\n%s", p.ProcessState, code, rest)
	}
}

// stubborn ignores SIGTERM, as do its child and an orphan in another session.
const stubborn = `trap '' TERM; sleep 300 & echo pid $!; (setsid sleep 300 & echo pid $!); echo pid $$; wait`

// pids reads the ids of n processes.
func (p *running) pids(t *testing.T, n int) (ids []int) {
	t.Helper()
	for range n {
		id, err := strconv.Atoi(p.line(t, "pid "))
		must(t, err)
		ids = append(ids, id)
	}
	return ids
}

func anyAlive(ids []int) bool {
	for _, id := range ids {
		if stat, err := os.ReadFile("/proc/" + strconv.Itoa(id) + "/stat"); err == nil && !strings.Contains(string(stat), ") Z ") {
			return true
		}
	}
	return false
}
