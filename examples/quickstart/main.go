// Command quickstart tours rowlatch on a real database.
//
//	go run ./examples/quickstart                             # embedded SQLite
//	go run ./examples/quickstart postgres://user@host/db
//	go run ./examples/quickstart 'user@tcp(host:3306)/db'
//
// It works in tables named demo_*, which it drops afterwards. It also creates
// rowlatch's own tables if they are missing, and leaves those.
package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/examples/internal/demo"
)

func main() { demo.Main(play) }

// tour is what the steps share.
type tour struct {
	*demo.Stage
	accounts rowlatch.Table
}

func play(ctx context.Context, s *demo.Stage) error {
	t := &tour{s, rowlatch.Table{Name: s.Name("accounts"), Version: "version", Token: "last_token"}}
	for i, step := range []struct {
		title string
		run   func(context.Context) error
	}{
		{"Migrate an existing table", t.migrate},
		{"Stop losing updates", t.lostUpdates},
		{"Refuse a stale token", t.fence},
		{"Use a coupon exactly once", t.coupon},
		{"Survive a stalled lease holder", t.stalledHolder},
		{"Take an advisory lock", t.advisoryLock},
		{"Limit a rate", t.limit},
	} {
		fmt.Fprintf(s.Out, "\n%d. %s\n", i+1, step.title)
		if err := step.run(ctx); err != nil {
			return err
		}
	}
	return nil
}

// refused prints a refusal that the step expects, and fails on anything else.
func (t *tour) refused(who string, err, want error) error {
	if !errors.Is(err, want) {
		return errors.Join(fmt.Errorf("%s should have got %q", who, want.Error()), err)
	}
	t.Say("%s is refused: %v", who, err)
	return nil
}
