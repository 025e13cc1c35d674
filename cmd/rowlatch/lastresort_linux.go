package main

import (
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// One "killall -9 rowlatch" ends both "run" and the keeper, and the kernel then
// kills only the command itself. Two things kill the rest. A tripwire needs no
// process to survive, but reaches only a process group. A sentinel finds those that
// have left the group, and all of them on a terminal, where the group is the shell's.
//
// A PID namespace or a cgroup would do both, but needs privileges and changes what the command sees.

// tripwire is a pipe whose ends only this process holds. Whichever end closes
// first, the kernel signals the owner of the other.
type tripwire [2]int

// newTripwire returns one that is not yet aimed.
func newTripwire() (*tripwire, error) {
	var w tripwire
	if err := unix.Pipe2(w[:], unix.O_CLOEXEC); err != nil {
		return nil, err
	}
	// A sandbox may lack these, and then there is only the sentinel.
	w.set(unix.F_SETSIG, int(unix.SIGKILL))
	w.set(unix.F_SETFL, unix.O_ASYNC)
	return &w, nil
}

// aim has the process group killed when this process ends. With 0, nothing is.
func (w *tripwire) aim(group int) { w.set(unix.F_SETOWN, -group) }

func (w *tripwire) set(command, value int) {
	for _, fd := range w {
		_, _ = unix.FcntlInt(uintptr(fd), command, value)
	}
}

// startSentinel starts a shell that runs [sweep] if pipe closes before a line has
// come. Neither its name nor its arguments are those of this program. It returns
// nil where there is no shell, as in a container that holds nothing else.
func startSentinel(pipe *os.File, marks []string) *exec.Cmd {
	self, err := os.Open("/proc/self/exe") // which an upgrade cannot take away
	if err != nil {
		return nil
	}
	defer self.Close()
	cmd := exec.Command(shell, "-c", "trap '' HUP INT QUIT TERM USR1 USR2; read -r line || exec /proc/self/fd/3 "+sweepArg)
	cmd.Env, cmd.Stdin, cmd.ExtraFiles = marks, pipe, []*os.File{self}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if cmd.Start() != nil {
		return nil
	}
	return cmd
}

// sweep kills the processes that have this one's lease and token in their
// environment, unless they are of another run, and their descendants. It returns the exit code.
func sweep() int {
	if os.Getenv(nameVariable) == "" || os.Getenv(tokenVariable) == "" {
		return keep(nil)
	}
	marks := []string{nameVariable + "=" + os.Getenv(nameVariable), tokenVariable + "=" + os.Getenv(tokenVariable)}
	otherRun := func(v string) bool {
		return strings.HasPrefix(v, runVariable+"=") && v != runVariable+"="+os.Getenv(runVariable)
	}
	// One look can miss a process that is forking, or starting a program.
	for clean, start := 0, time.Now(); clean < 3; time.Sleep(10 * time.Millisecond) {
		if time.Since(start) > killPatience {
			return exitFailed
		}
		clean++
		table := processes()
		marked := slices.DeleteFunc(slices.Clone(table), func(p process) bool {
			environment, _ := os.ReadFile("/proc/" + strconv.Itoa(p.id) + "/environ") // empty once it has died
			variables := strings.Split(string(environment), "\x00")
			return p.id == os.Getpid() || !slices.Contains(variables, marks[0]) || !slices.Contains(variables, marks[1]) || slices.ContainsFunc(variables, otherRun)
		})
		for _, p := range withDescendants(marked, table) {
			_ = unix.Kill(p.id, unix.SIGKILL) // it may have just exited
			clean = 0
		}
	}
	return 0
}
