package main

import (
	"os"
	"os/exec"
	"testing"

	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

func TestTheLastResortSparesAnotherRunWithTheSameToken(t *testing.T) {
	name := testdb.UniqueName()
	marked := func(run string, argv ...string) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
		cmd.Env = append(os.Environ(), asMain+"=1", nameVariable+"="+name, tokenVariable+"=1", runVariable+"="+run)
		return cmd
	}
	own, other := marked("own", "sleep", "300"), marked("other", "sleep", "300")
	must(t, own.Start())
	must(t, other.Start())
	must(t, marked("own", os.Args[0], sweepArg).Run())
	if own.Wait() == nil || !anyAlive([]int{other.Process.Pid}) {
		t.Error("it did not kill exactly its own run")
	}
	must(t, other.Process.Kill())
	_ = other.Wait() // it was killed
}
