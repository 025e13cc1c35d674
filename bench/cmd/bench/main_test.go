package main

import (
	"io"
	"strings"
	"testing"
)

func TestBadFlagsAreRefusedBeforeAnyServerStarts(t *testing.T) {
	for args, want := range map[string]string{
		"-s oracle":                      `no scenario "oracle"`,
		"-c warm":                        `no case "warm"`,
		"-w zookeeper":                   `no contender "zookeeper"`,
		"-d 0s":                          "must be positive",
		"-c job-hot -w lease":            "none of those contenders",
		"-w store --cpuprofile cpu.prof": "exactly one",
		"-s checkout -c checkout-hot --memprofile mem.prof": "exactly one of the --contenders",
		"--docs nowhere":   "benchmarks.md",
		"-n --dir nowhere": "--dir",
		"soak -d 1ms":      "at least",
	} {
		cmd := command()
		cmd.SetArgs(strings.Fields(args))
		cmd.SetErr(io.Discard)
		if err := cmd.ExecuteContext(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, expected an error with %q", args, err, want)
		}
	}
}
