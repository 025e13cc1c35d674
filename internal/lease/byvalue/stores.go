package byvalue

import (
	"context"
	"sync"
	"time"

	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/lease/store"
)

// forgetAfter is longer than a store keeps its idle connections.
const forgetAfter = 30 * time.Second

// stores is this package's part of a pool's state. Code written for Redis often makes
// a client for each call. Clients on one pool therefore share a store, or each would
// open connections of its own. A store refers to its pool, and so is forgotten when unused.
type stores struct {
	mu       sync.Mutex
	byConfig map[store.Config]*sharedStore
}

type sharedStore struct {
	*store.Store
	requests sync.WaitGroup
	forget   *time.Timer
}

// use runs one request on c's store.
func (c *Client) use(ctx context.Context, request func(context.Context, *store.Store) error) error {
	if ctx.Err() != nil {
		return conn.Cancelled(ctx)
	}
	s, err := c.store()
	if err != nil {
		return err
	}
	defer s.requests.Done()
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	return request(ctx, s.Store)
}

func (c *Client) store() (*sharedStore, error) {
	if c.err != nil {
		return nil, c.err
	}
	all, config := conn.Part[stores](c.db.Pool().State()), c.config
	all.mu.Lock()
	defer all.mu.Unlock()
	s := all.byConfig[config]
	if s == nil {
		fresh, err := store.New(c.db, config)
		if err != nil {
			return nil, err
		}
		if all.byConfig == nil {
			all.byConfig = map[store.Config]*sharedStore{}
		}
		s = &sharedStore{Store: fresh, forget: time.AfterFunc(forgetAfter, func() { all.forget(config) })}
		all.byConfig[config] = s
	}
	s.forget.Reset(forgetAfter)
	s.requests.Add(1)
	return s, nil
}

// forget returns the store that later requests will no longer use, or nil.
func (all *stores) forget(config store.Config) *sharedStore {
	all.mu.Lock()
	defer all.mu.Unlock()
	s := all.byConfig[config]
	if s != nil {
		s.forget.Stop()
		delete(all.byConfig, config)
	}
	return s
}

// CloseIdle waits for the requests under way and closes their connections. A
// later request opens new ones.
func (c *Client) CloseIdle() {
	if c.err != nil {
		return
	}
	if s := conn.Part[stores](c.db.Pool().State()).forget(c.config); s != nil {
		s.requests.Wait()
		s.Close()
	}
}
