//go:build unix

package servers

import (
	"context"
	"errors"
	"fmt"
)

// Pair is a durable PostgreSQL primary with a streaming standby. Its methods must not be called
// concurrently.
type Pair struct {
	Primary *Server
	Standby *Server // nil from Promote until AddStandby

	config Config
}

// StartPair starts both servers. If synchronous, a commit waits until the standby has flushed it,
// and so waits for as long as there is no standby. The caller must call [Pair.Close].
func StartPair(ctx context.Context, synchronous bool) (_ *Pair, err error) {
	p := &Pair{config: Config{Kind: Postgres, Durable: true}}
	if synchronous {
		p.config.Settings = map[string]string{"synchronous_standby_names": "*"}
	}
	if p.Primary, err = Start(ctx, p.config); err != nil {
		return nil, err
	}
	if err := p.AddStandby(ctx); err != nil {
		return nil, errors.Join(err, p.Close())
	}
	return p, nil
}

// AddStandby copies the primary to a new standby, and waits until that is streaming.
func (p *Pair) AddStandby(ctx context.Context) (err error) {
	if p.Standby != nil {
		return errors.New("the pair already has a standby")
	}
	config := p.config
	config.Upstream = p.Primary
	if p.Standby, err = Start(ctx, config); err != nil {
		return err
	}
	return p.Primary.await(ctx, "the standby to stream",
		`SELECT count(*) > 0 FROM pg_stat_replication WHERE state = 'streaming' AND flush_lsn IS NOT NULL`)
}

// Sever stops replication for good. The standby has every commit that was acknowledged before the
// call, and none that begins after it returns.
func (p *Pair) Sever(ctx context.Context) error {
	var position string
	if err := p.Primary.query(ctx, `SELECT pg_current_wal_flush_lsn()::text`, &position); err != nil {
		return err
	}
	if err := p.Standby.await(ctx, "the standby to catch up", fmt.Sprintf(`SELECT pg_last_wal_receive_lsn() >= '%s'`, position)); err != nil {
		return err
	}
	for _, statement := range []string{`ALTER SYSTEM SET primary_conninfo = ''`, `SELECT pg_reload_conf()`} {
		if err := p.Standby.query(ctx, statement); err != nil {
			return err
		}
	}
	return p.Standby.await(ctx, "replication to stop", `SELECT count(*) = 0 FROM pg_stat_activity WHERE backend_type = 'walreceiver'`)
}

// Promote kills and removes the primary, and makes the standby the primary.
func (p *Pair) Promote(ctx context.Context) error {
	old := p.Primary
	old.Kill()
	p.Primary, p.Standby = p.Standby, nil
	if err := errors.Join(p.Primary.query(ctx, `SELECT pg_promote(wait => false)`), old.Close()); err != nil {
		return err
	}
	return p.Primary.await(ctx, "the promotion", `SELECT NOT pg_is_in_recovery()`)
}

// Close ends both servers and removes their data.
func (p *Pair) Close() error {
	var err error
	if p.Standby != nil {
		err = p.Standby.Close()
	}
	return errors.Join(err, p.Primary.Close())
}
