package doctest

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

func (b block) isProgram() bool { return strings.HasPrefix(b.text, "package main\n") }

// build compiles a program against this module, and returns the binary's path.
func build(t *testing.T, source string) string {
	t.Helper()
	dir := t.TempDir()
	file, binary := filepath.Join(dir, "main.go"), filepath.Join(dir, "main.exe")
	must(t, os.WriteFile(file, []byte(source), 0o600))
	args := []string{"build", "-o", binary}
	// The same setting as the test's lets the build use the packages that are already compiled.
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		args = append(args, "-race")
	}
	if out, err := exec.CommandContext(t.Context(), "go", append(args, file)...).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return binary
}

func TestReadmeProgramPrintsWhatTheReadmeShows(t *testing.T) {
	blocks := parsePage("README.md", read(t, "README.md")).blocks
	program := slices.IndexFunc(blocks, block.isProgram)
	output := slices.IndexFunc(blocks, func(b block) bool { return b.language == "text" })
	if program < 0 || output < program {
		t.Fatal("the README has no program that is followed by its output")
	}
	binary := build(t, blocks[program].text)

	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		var args []string // SQLite is the program's default
		if testdb.NotSQLite(db) {
			args = []string{db.Driver(), db.DSN}
		}
		dir := t.TempDir()
		for range 2 { // the second run finds the table there
			cmd := exec.CommandContext(t.Context(), binary, args...)
			cmd.Dir = dir
			out, err := cmd.CombinedOutput()
			if err != nil || string(out) != blocks[output].text {
				t.Fatalf("the program ended with %v, and printed:\n%s", err, out)
			}
		}
	}, testdb.Only(testdb.AdapterSQL))
}
