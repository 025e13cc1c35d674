package meter

import (
	"math/big"
	"math/rand/v2"
	"testing"
	"time"
)

// model is a limit in exact fractions: a bucket's debt, or a window's count and its start.
type model struct {
	Limit
	debt       big.Rat
	now, start int64 // in microseconds
}

func (m *model) pass(micros int64) {
	m.now += micros
	back := new(big.Rat).Mul(big.NewRat(micros*1000, int64(m.Period)), big.NewRat(m.Rate, 1))
	if m.debt.Sub(&m.debt, back); m.debt.Sign() < 0 || m.Rate == 0 && (m.now-m.start)*1000 >= int64(m.Period) {
		m.debt.SetInt64(0)
	}
}

func (m *model) fits(n int64) bool { return n == 0 || m.debt.Cmp(big.NewRat(m.Burst-n, 1)) <= 0 }

func (m *model) add(n int64) {
	if m.debt.Sign() == 0 {
		m.start = m.now
	}
	if m.debt.Add(&m.debt, big.NewRat(n, 1)); m.debt.Sign() < 0 {
		m.debt.SetInt64(0)
	}
}

// firstFit reports whether wait is the first moment at which n units fit.
func (m *model) firstFit(n int64, wait time.Duration) bool {
	if wait == 0 || wait == MaxPeriod {
		return m.fits(n) == (wait == 0) || wait == MaxPeriod && !m.fits(n)
	}
	later := model{Limit: m.Limit, now: m.now, start: m.start}
	later.debt.Set(&m.debt)
	later.pass(wait.Microseconds() - 1)
	early := later.fits(n)
	later.pass(1)
	return !early && later.fits(n)
}

// spread returns a number from 1 to most, of any order of magnitude.
func spread(r *rand.Rand, most int64) int64 {
	if r.IntN(10) == 0 {
		return most
	}
	return 1 + r.Int64N(max(most>>r.IntN(big.NewInt(most).BitLen()), 1))
}

func TestLevelAgreesWithExactFractions(t *testing.T) {
	for seed := range uint64(1000) {
		r := rand.New(rand.NewPCG(seed, 0))
		l := Limit{Rate: spread(r, MaxCount) * r.Int64N(2), Burst: spread(r, MaxCount), Period: max(time.Duration(spread(r, int64(MaxPeriod))), MinPeriod)}
		want, got := model{Limit: l}, reading{step: 1}
		for step := range 40 {
			micros := r.Int64N(2) * spread(r, min(2*l.Period.Microseconds(), MaxPeriod.Microseconds()/40))
			want.pass(micros)
			got = got.later(time.Duration(micros) * time.Microsecond)
			c := Call{Op: []Op{Take, Take, Take, Peek, Give, Reset}[r.IntN(6)], Limit: l, N: spread(r, l.Burst)}
			v, fits := got.apply(c), want.fits(c.N)
			switch {
			case c.Op == Reset:
				want.debt.SetInt64(0)
				continue
			case c.Op == Give:
				want.add(-c.N)
			case v.Allowed != fits || !want.firstFit(c.N, v.RetryAfter):
				t.Fatalf("seed %d, step %d: %+v gave %+v with a debt of %v", seed, step, c, v, &want.debt)
			case c.Op == Take && fits:
				want.add(c.N)
			}
			if !want.fits(v.Remaining) || want.fits(v.Remaining+1) || !want.firstFit(l.Burst, v.ResetAfter) {
				t.Fatalf("seed %d, step %d: %+v left %+v with a debt of %v", seed, step, c, v, &want.debt)
			}
		}
	}
}

func TestAClockThatGoesBackRefillsNothingTwice(t *testing.T) {
	const hour = int64(time.Hour / time.Microsecond)
	for _, l := range []Limit{{Rate: 1, Burst: 1, Period: time.Second}, {Burst: 1, Period: time.Second}} {
		c, r := Call{Limit: l, N: 1}, reading{now: 2 * hour, step: 1}.later(0)
		r.apply(c)
		r.now = hour
		if r = r.later(time.Minute); r.apply(c) != (Verdict{RetryAfter: 59*time.Minute + time.Second, ResetAfter: 59*time.Minute + time.Second}) {
			t.Errorf("%+v: %+v", l, r.apply(c))
		}
	}
}

func TestTimeCarriesOver(t *testing.T) {
	r := reading{step: 1}
	r.apply(Call{Limit: Limit{Rate: 1, Burst: 10, Period: time.Second}, N: 5})
	v := r.apply(Call{Op: TakeUpTo, Limit: Limit{Rate: 1, Burst: 10, Period: 2 * time.Second}, N: 100, ByTime: true})
	if v != (Verdict{Allowed: true, Taken: 7, ResetAfter: 20 * time.Second}) {
		t.Errorf("got %+v", v)
	}
}
