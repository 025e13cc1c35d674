package store

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/rowlatch/rowlatch/internal/hold"
)

// The limits on a request.
const (
	MaxTTL      = 10 * 365 * 24 * time.Hour
	MaxSlots    = 1000
	MaxSecret   = 1 << 10
	MaxMetadata = 16 << 10

	// maxPayload keeps one request's statement within any server's packet size.
	maxPayload = 1 << 20
)

// Request asks for all of some names, or none.
type Request struct {
	Names   []string // sorted and distinct
	Slots   int      // at least 1
	TTL     time.Duration
	MinHold time.Duration
	// Wait, if set, is called when an attempt is denied. It returns nil when another is
	// worth making, and rowlatch.ErrLocked if the caller waits no longer.
	Wait func(context.Context, *Acquisition, Denial) error
	// SkipLine lets the first attempt go before those who wait.
	SkipLine bool
	// Handover, if set, is the release of the one name that is asked for. It needs SkipLine.
	Handover *Handover
	// Metadata is for anybody to read. Secret is how another process can find the
	// lease with [Store.Find]; package lease never shows it.
	Metadata, Secret []byte
	// Reenter also takes a name that is held under the same Secret, with a new token.
	Reenter bool
	// Logger, if set, is told of trouble with this request in place of [Config.Logger].
	Logger *slog.Logger
}

// life is how long the lease lasts if nothing more is heard of its holder.
func (r *Request) life() time.Duration { return max(r.TTL, r.MinHold) }

func (r *Request) payload() int { return len(r.Names) * (len(r.Secret) + len(r.Metadata)) }

// CheckTTL refuses a ttl that is under least or over [MaxTTL].
func CheckTTL(ttl, least time.Duration) error {
	if ttl < least || ttl > MaxTTL {
		return fmt.Errorf("rowlatch: the TTL is %v, and must be from %v to ten years", ttl, least)
	}
	return nil
}

// CheckMetadata refuses metadata of a size over [MaxMetadata].
func CheckMetadata(size int) error {
	if size > MaxMetadata {
		return fmt.Errorf("rowlatch: the metadata has %d bytes, and the limit is %d", size, MaxMetadata)
	}
	return nil
}

// Check refuses a request that is past a limit.
func (r *Request) Check() error {
	switch {
	case len(r.Names) == 0 || len(r.Names) > hold.MaxNames:
		return fmt.Errorf("rowlatch: %d names, and there must be from 1 to %d", len(r.Names), hold.MaxNames)
	case r.Slots < 1 || r.Slots > MaxSlots:
		return fmt.Errorf("rowlatch: Slots(%d): the count must be from 1 to %d", r.Slots, MaxSlots)
	case r.Slots > 1 && len(r.Names) > 1:
		return errors.New("rowlatch: Slots applies to one name, not to several")
	case r.MinHold < 0 || r.MinHold > MaxTTL:
		return fmt.Errorf("rowlatch: MinHold(%v): the time must be from 0 to ten years", r.MinHold)
	case len(r.Metadata) > MaxMetadata:
		return CheckMetadata(len(r.Metadata))
	case len(r.Secret) > MaxSecret:
		return fmt.Errorf("rowlatch: the lock's value has %d bytes, and the limit is %d", len(r.Secret), MaxSecret)
	case r.payload() > maxPayload:
		return fmt.Errorf("rowlatch: the metadata comes to %d bytes over %d names, and the limit is %d", r.payload(), len(r.Names), maxPayload)
	case r.Reenter && len(r.Secret) == 0:
		return errors.New("rowlatch: the lock's value is empty")
	}
	for _, name := range r.Names {
		if err := hold.CheckName(name); err != nil {
			return err
		}
	}
	return CheckTTL(r.TTL, time.Millisecond)
}
