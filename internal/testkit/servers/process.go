//go:build unix

package servers

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/user"
	"runtime"
	"strconv"
	"syscall"
	"time"
)

// serviceAccount is the user that servers run as, or nil for the current one.
func serviceAccount() (*syscall.Credential, error) {
	if os.Geteuid() != 0 {
		return nil, nil
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return nil, err
	}
	uid, err := strconv.Atoi(nobody.Uid)
	if err != nil {
		return nil, err
	}
	gid, err := strconv.Atoi(nobody.Gid)
	if err != nil {
		return nil, err
	}
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, nil
}

// command prepares a program to run as the server's account. It gets its own process group, so
// that an interrupt from the terminal reaches only the parent, which then ends servers in order.
// It gets a bare environment, so that a developer's PGPORT or MYSQL_HOME cannot redirect it.
func (s *Server) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = s.dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + s.dir, "TMPDIR=" + s.dir, "LC_ALL=C"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: s.account, Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	dieWithParent(cmd.SysProcAttr, s.product.orphaned)
	return cmd
}

// run runs a command to its end. The error includes its output.
func run(cmd *exec.Cmd) error {
	runtime.LockOSThread() // see launch
	defer runtime.UnlockOSThread()
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd.Args[0], err, out)
	}
	return nil
}

type process struct {
	cmd  *exec.Cmd
	done chan struct{} // closed when the process and its children have ended
}

func launch(cmd *exec.Cmd, logFile string) (*process, error) {
	log, err := os.OpenFile(logFile, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	// Hiding the file makes exec use a pipe, and so makes Wait wait for every child that inherits
	// it. PostgreSQL will not restart while one of its old children lives.
	cmd.Stdout = struct{ io.Writer }{log}
	cmd.Stderr = cmd.Stdout
	cmd.WaitDelay = 10 * time.Second

	p := &process{cmd: cmd, done: make(chan struct{})}
	started := make(chan error)
	go func() {
		// Linux signals the child when the thread that started it ends, so keep that thread.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.done)
		defer log.Close()
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // a server that was signalled exits with an error
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

// signalAndWait reports whether the process ended in time.
func (p *process) signalAndWait(signal syscall.Signal, timeout time.Duration) bool {
	_ = p.cmd.Process.Signal(signal) // fails only if it has already ended
	select {
	case <-p.done:
		return true
	case <-time.After(timeout):
		return false
	}
}

// killTree kills children one by one, because each of PostgreSQL's leaves the process group. The
// parent is suspended first, so that it neither starts new children nor reacts to their deaths.
func (p *process) killTree() {
	if p.cmd.Process.Signal(syscall.SIGSTOP) == nil {
		for _, pid := range descendants(p.cmd.Process.Pid) {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
		_ = p.cmd.Process.Kill()
	}
	<-p.done
}
