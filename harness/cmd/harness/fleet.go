package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"

	"github.com/rowlatch/rowlatch/internal/testkit/gate"
	"github.com/rowlatch/rowlatch/internal/testkit/servers"
)

// A fleet is the servers of one run.
type fleet struct {
	running []server
	missing []string
	env     []string // for the tests, beside the servers' DSNs
}

// strict says whether a missing server is a failure.
func strict() bool {
	return gate.Required() || !slices.Contains([]string{"", "0", "false"}, strings.ToLower(os.Getenv("CI")))
}

// provide gathers every server that it can. The caller closes the fleet, even after an error.
func provide(ctx context.Context, from source) (*fleet, error) {
	f := &fleet{}
	var postgres server
	for _, kind := range servers.Kinds {
		s, err := from(ctx, kind, postgres)
		switch {
		case err == nil:
			s.kind = kind
			if kind == servers.Postgres {
				postgres = s
			}
			f.running = append(f.running, s)
			log.Printf("using %s (%s)", kind, s.detail)
		case ctx.Err() != nil:
			return f, context.Cause(ctx)
		case errors.Is(err, errBroken):
			return f, fmt.Errorf("%s: %w", kind, err)
		case strict():
			return f, fmt.Errorf("%s is required, because CI or %s is set: %w", kind, gate.EnvRequire, err)
		default:
			f.missing = append(f.missing, string(kind))
			log.Printf("going on without %s: %v", kind, err)
		}
	}
	return f, nil
}

// toInstall lists the kinds whose programs must still be found or installed for the tests that
// start servers of their own. It leaves out those that have just proved impossible to install.
func (f *fleet) toInstall() []servers.Kind {
	if servers.Named() && !strict() {
		return nil
	}
	kinds := []servers.Kind{servers.Etcd}
	for _, s := range f.running {
		if s.containerIP == "" {
			kinds = append(kinds, s.kind)
		}
	}
	return kinds
}

// equip installs for the tests, which cannot: they run side by side, and away from the terminal
// that sudo needs. A test that then lacks its program skips or fails by itself.
func (f *fleet) equip(ctx context.Context) {
	for _, kind := range f.toInstall() {
		if err := servers.Install(ctx, kind); err != nil {
			log.Printf("tests cannot start a %s server of their own: %v", kind, err)
		}
	}
}

// environ is what tests need in their environment.
func (f *fleet) environ() []string {
	env := slices.Clone(f.env)
	for _, s := range f.running {
		env = append(env, s.kind.EnvVar()+"="+s.dsn)
	}
	if strict() {
		env = append(env, gate.EnvRequire+"=1")
	}
	return env
}

func (f *fleet) coverage() string {
	text := "sqlite"
	for _, s := range f.running {
		text += fmt.Sprintf(", %s (%s)", s.kind, s.detail)
	}
	if only := os.Getenv(gate.EnvOnly); only != "" {
		text += "; narrowed by " + gate.EnvOnly + " to " + only
	}
	if len(f.missing) > 0 {
		text += "; NOT COVERED: " + strings.Join(f.missing, ", ")
	}
	return text
}

func (f *fleet) close() error {
	var err error
	for _, s := range slices.Backward(f.running) {
		if s.close != nil {
			err = errors.Join(err, s.close())
		}
	}
	return err
}
