package compat

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"go.uber.org/goleak"

	"github.com/rowlatch/rowlatch/internal/testkit/compattest"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

func TestMain(m *testing.M) { testdb.Main(m, goleak.IgnoreCurrent()) }

var want = compattest.Want

func dialRedis(t *testing.T) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: testdb.RedisAddr(t), ReadTimeout: testdb.Patience})
	t.Cleanup(func() { client.Close() })
	return client
}

// A stage is where one scenario runs: Redis or a database.
type stage struct {
	*testing.T
	key    string           // no other scenario has it, or any key that it begins
	expire func(key string) // as if the key's TTL had passed
	log    []string
}

// note records an outcome, to be compared with the original's.
func (s *stage) note(what string, outcome ...any) {
	s.log = append(s.log, strings.ReplaceAll(what+": "+fmt.Sprintln(outcome...), s.key, "KEY"))
}

func onRedis(t *testing.T, client *redis.Client) *stage {
	return &stage{T: t, key: testdb.UniqueName(), expire: func(key string) { want(t, client.Del(t.Context(), key).Err(), nil) }}
}

func onDatabase(t *testing.T, db *testdb.Target) *stage {
	return &stage{T: t, key: testdb.UniqueName(), expire: func(key string) { compattest.Expire(t, db, key) }}
}

// compare runs each scenario on the original and on ours, on every target.
func compare[L any](t *testing.T, scenarios map[string]func(*stage, L), original func(*redis.Client) L, ours func(*testing.T, *testdb.Target) L) {
	compattest.Each(t, func(t *testing.T, db *testdb.Target) {
		client := dialRedis(t)
		for name, scenario := range scenarios {
			t.Run(name, func(t *testing.T) {
				a, b := onRedis(t, client), onDatabase(t, db)
				scenario(a, original(client))
				scenario(b, ours(t, db))
				if len(a.log) == 0 || !slices.Equal(a.log, b.log) {
					t.Errorf("the original:\n%s\nours:\n%s", strings.Join(a.log, ""), strings.Join(b.log, ""))
				}
			})
		}
	})
}

func cancelled() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}
