package testdb

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"testing"
	"time"
)

const (
	envProgram = "ROWLATCH_TEST_CHILD"
	envTarget  = "ROWLATCH_TEST_CHILD_TARGET"
	envDSN     = "ROWLATCH_TEST_CHILD_DSN"
)

// Program is code that [Target.Spawn] runs in a copy of the test binary.
type Program struct{ name string }

// Child is what a [Program] is given. It talks back by printing lines to standard output.
type Child struct {
	*Pool                // connected to the parent's database
	Target string        // the target's Name
	DSN    string        // the target's DSN
	Args   []string      // from [Target.Spawn]
	Input  <-chan string // lines from [Process.Send]
}

var programs = map[string]func(context.Context, *Child) error{}

// NewProgram declares a program. Call it at package level, and use [Main]:
//
//	var holder = testdb.NewProgram("holder", func(ctx context.Context, c *testdb.Child) error {
//		... take the lock c.Args[0] on c.DB ...
//		fmt.Println("held")
//		<-ctx.Done()
//		return nil
//	})
//
//	p := db.Spawn(t, holder, "job")
//	p.Expect(t, "held")
//	p.Kill()
//
// The context ends on [Process.Stop], or when the parent dies.
func NewProgram(name string, run func(ctx context.Context, c *Child) error) Program {
	if programs[name] != nil {
		panic("testdb: two programs are called " + name)
	}
	programs[name] = run
	return Program{name}
}

func runProgram(name string) (exitCode int) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	input := make(chan string, lineBuffer)
	go func() {
		readLines(os.Stdin, input)
		cancel()
		time.Sleep(Patience)
		os.Exit(1) // never outlive the parent for long
	}()
	c := &Child{Target: os.Getenv(envTarget), DSN: os.Getenv(envDSN), Args: os.Args[2:], Input: input}
	var err error
	if c.Pool, err = Connect(c.Target, c.DSN); err == nil {
		err = programs[name](ctx, c)
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", name, err)
		return 1
	}
	return 0
}

// lineBuffer is how many lines one side can send before it waits for the other to read them.
const lineBuffer = 4096

func readLines(r io.Reader, lines chan<- string) {
	defer close(lines)
	for scanner := bufio.NewScanner(r); scanner.Scan(); {
		lines <- scanner.Text()
	}
}

// Process is a running [Program]. Use it from one goroutine.
type Process struct {
	name  string
	cmd   *exec.Cmd
	stdin io.WriteCloser
	lines chan string
}

// Spawn starts a program in a new process, connected to this database. Its standard error goes to
// the test's log. It is killed when the test ends.
func (db *Target) Spawn(t testing.TB, program Program, args ...string) *Process {
	t.Helper()
	self, err := os.Executable()
	check(t, err)
	// Without Main the child would run the tests, and spawn again; the flag selects none.
	cmd := exec.Command(self, append([]string{"-test.run=^$"}, args...)...)
	cmd.Env = append(os.Environ(), envProgram+"="+program.name, envTarget+"="+db.Name, envDSN+"="+db.DSN,
		"GORACE=atexit_sleep_ms=0 "+os.Getenv("GORACE"))
	cmd.Stderr = t.Output()
	p := &Process{name: program.name, cmd: cmd, lines: make(chan string, lineBuffer)}
	p.stdin, err = cmd.StdinPipe()
	check(t, err)
	stdout, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	go readLines(stdout, p.lines)
	t.Cleanup(p.Kill)
	return p
}

// Line returns the next line that the program prints.
func (p *Process) Line(t testing.TB) string {
	t.Helper()
	select {
	case line, ok := <-p.lines:
		if !ok {
			t.Fatalf("%s ended before printing another line", p.name)
		}
		return line
	case <-time.After(Patience):
		t.Fatalf("timed out waiting for %s to print a line", p.name)
		return ""
	}
}

// Expect fails the test unless the next line is the given one.
func (p *Process) Expect(t testing.TB, line string) {
	t.Helper()
	if got := p.Line(t); got != line {
		t.Fatalf("%s printed %q, expected %q", p.name, got, line)
	}
}

// Send delivers a line to [Child.Input].
func (p *Process) Send(t testing.TB, line string) {
	t.Helper()
	_, err := fmt.Fprintln(p.stdin, line)
	check(t, err)
}

// Signal sends a signal, such as SIGSTOP or SIGCONT.
func (p *Process) Signal(t testing.TB, signal os.Signal) {
	t.Helper()
	check(t, p.cmd.Process.Signal(signal))
}

// Wait waits for the program to return, and gives the lines not yet read. It fails the test if
// the program failed, or took over four times [Patience].
func (p *Process) Wait(t testing.TB) []string {
	t.Helper()
	defer time.AfterFunc(4*Patience, func() { _ = p.cmd.Process.Kill() }).Stop()
	lines, err := p.wait()
	if err != nil {
		t.Fatalf("%s: %v", p.name, err)
	}
	return lines
}

// Stop ends the program's context and then behaves like [Process.Wait].
func (p *Process) Stop(t testing.TB) []string {
	t.Helper()
	check(t, p.stdin.Close())
	return p.Wait(t)
}

// Kill sends SIGKILL and waits for the process to end. It is safe to repeat.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill()
	_, _ = p.wait()
}

func (p *Process) wait() (lines []string, err error) {
	for line := range p.lines {
		lines = append(lines, line)
	}
	return lines, p.cmd.Wait()
}
