package optimistic_test

import (
	"flag"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/optimistic"
)

// sections returns a document of about size bytes, in parts of 2,000.
func sections(size int) map[string]any {
	doc, text := map[string]any{}, strings.Repeat("some words", 197)
	for i := range size / 2000 {
		doc[fmt.Sprint("s", i)] = map[string]any{"text": text, "edits": 0}
	}
	return doc
}

func editSection(i int) func(*Account) error {
	return func(a *Account) error {
		section := a.Notes[fmt.Sprint("s", i)].(map[string]any)
		section["edits"] = section["edits"].(float64) + 1
		return nil
	}
}

func TestEditorsOfALargeDocument(t *testing.T) {
	const editors = 8
	testdb.Each(t, func(t *testing.T, target *testdb.Target) {
		size := documentSize(target)
		store := openAccounts(t, target, optimistic.Config{QueueWait: time.Hour})
		must(t, store.Insert(t.Context(), target.DB, &Account{ID: 2, Notes: sections(size)}))
		pools := []*testdb.Pool{target.Pool, target.Open(t)}
		var wg sync.WaitGroup
		for i := range editors {
			wg.Go(func() { wantIs(t, errOf(store.Update(t.Context(), pools[i%2].DB, 2, editSection(i))), nil) })
		}
		wg.Wait()

		db, sent := record(target.DB)
		acc, err := store.Update(t.Context(), db, 2, deposit(1))
		must(t, err)
		if write := sent(conn.StepWrite)[0]; strings.Contains(write, "notes") {
			t.Errorf("the document was written back: %s", write)
		}
		same(t, "sections", len(acc.Notes), size/2000)
		for i := range editors {
			same(t, "edits", acc.Notes[fmt.Sprint("s", i)].(map[string]any)["edits"], 1.0)
		}
	})
}

var everywhere = flag.Bool("large-documents", false, "edit a full-size document on every target, not only on postgres/pgx")

// documentSize is 20 MB on one target, to keep the suite short. MariaDB's
// default max_allowed_packet is 16 MB.
func documentSize(db *testdb.Target) int {
	switch {
	case testing.Short(), !*everywhere && db.Name != "postgres/pgx":
		return 200_000
	case db.Server == testdb.MariaDB:
		return 10_000_000
	}
	return 20_000_000
}
