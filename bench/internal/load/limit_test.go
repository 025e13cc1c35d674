package load

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/rowlatch/rowlatch/bench/internal/contender"
)

// limiter is a contender whose every instance has a limit of its own, and no server.
func limiter(answer func(calls, burst int) contender.Verdict) contender.Contender {
	return contender.Contender{Limit: func(context.Context, *contender.Instance) (contender.Limit, error) {
		var calls atomic.Int64
		return func(_ context.Context, _ contender.Key, burst int) (contender.Verdict, error) {
			return answer(int(calls.Add(1)), burst), nil
		}, nil
	}}
}

func TestLimitKeptInEachProcessIsCaught(t *testing.T) {
	local := limiter(func(calls, burst int) contender.Verdict {
		return contender.Verdict{Allowed: calls <= burst, Remaining: burst - calls}
	})
	for _, kind := range []Case{LimitHot, LimitFlood} {
		eventuallyCaught(t, open(t, Arena{Shape: small}, local, kind), ErrOverAdmitted)
	}
}

func TestLimitThatRefusesIsCaught(t *testing.T) {
	closed := limiter(func(int, int) contender.Verdict { return contender.Verdict{} })
	eventuallyCaught(t, open(t, Arena{Shape: small}, closed, LimitHot), ErrRefused)
}
