package testdb

import (
	_ "embed"
	"os"
	"strings"
	"testing"
)

// exempt lists the tests that need something of a server which vtgate does not offer. Each paragraph
// is a reason, and then names of tests, folders, or both with a slash between them.
//
//go:embed vitess_exempt.txt
var exempt string

func skipIfExempt(t testing.TB) {
	t.Helper()
	dir, err := os.Getwd()
	check(t, err)
	name := dir + "/" + strings.Replace(t.Name(), "/"+VitessTarget, "", 1) + "/"
	for paragraph := range strings.SplitSeq(exempt, "\n\n") {
		reason, tests, _ := strings.Cut(paragraph, "\n")
		for test := range strings.FieldsSeq(tests) {
			if strings.Contains(name, "/"+test+"/") {
				t.Skip(reason)
			}
		}
	}
}

// needsSession skips a test that handles the server's accounts or sessions, which vtgate keeps from its clients.
func (db *Target) needsSession(t testing.TB) {
	t.Helper()
	if db.Vitess {
		t.Skip("a client of vtgate has no account or session on the server")
	}
}
