package check

import (
	"slices"
	"testing"
	"time"

	h "github.com/rowlatch/rowlatch/harness/faults/history"
)

var (
	bucket = h.Limit{Rate: 1, Burst: 2, Period: 100 * time.Millisecond}
	window = h.Limit{Burst: 2, Period: 100 * time.Millisecond}
	quota  = h.Limit{Burst: 3, Period: h.Lasting}
)

// ask adds a call for one unit that takes a millisecond, and is told that used are in use.
func (s *story) ask(limit h.Limit, at h.Time, outcome h.Outcome, used int64) *h.Op {
	s.Evidence = h.Admissions
	return s.call(at, at+1, outcome, h.Op{Kind: h.Admit, Limit: limit, Amount: 1, Used: used})
}

// admit adds calls that are admitted at those times, and told of 1 and 2 units in turn.
func (s *story) admit(limit h.Limit, times ...h.Time) {
	for i, at := range times {
		s.ask(limit, at, h.OK, int64(i%2+1))
	}
}

// steadily returns 200 times that are gap apart.
func steadily(gap h.Time) (times []h.Time) {
	for i := range h.Time(200) {
		times = append(times, i*gap)
	}
	return times
}

func TestStoriesOfLimits(t *testing.T) {
	over := []Rule{OverAdmitted}
	for _, tt := range []struct {
		name string
		want []Rule
		tell func(s *story)
	}{
		{"a burst, a refusal and a refill", nil, func(s *story) { s.admit(bucket, 1, 2, 101); s.ask(bucket, 50, h.Refused, 0) }},
		{"one more than the burst", over, func(s *story) { s.admit(bucket, 1, 2, 90) }},
		{"a long rest saves up no more", over, func(s *story) { s.admit(bucket, 1, 5000, 5001, 5002) }},
		{"a slow call may have been decided late", nil, func(s *story) { s.admit(bucket, 1, 2); s.ask(bucket, 3, h.OK, 2).Return = 101 * ms }},
		{"exactly the rate", nil, func(s *story) { s.admit(bucket, steadily(100)...) }},
		{"two percent above it", over, func(s *story) { s.admit(bucket, steadily(98)...) }},
		{"a refusal after the refill", []Rule{Withheld}, func(s *story) { s.admit(bucket, 1, 2); s.ask(bucket, 300, h.Refused, 0) }},
		{"a crash forgets a burst", over, func(s *story) { s.endSession(h.EndsSessions); s.admit(bucket, 11, 12, 30, 31) }},
		{"an asynchronous failover may", nil, func(s *story) { s.failover(); s.admit(bucket, 11, 12, 30, 31) }},

		{"two windows meet", nil, func(s *story) { s.admit(window, 1, 99, 101, 102) }},
		{"a window begins early", over, func(s *story) { s.admit(window, 1, 2, 90) }},
		{"a window admits more than it tells", over, func(s *story) {
			for at := range h.Time(5) {
				s.ask(window, at, h.OK, 2)
			}
		}},

		{"an unknown outcome uses a quota up", nil, func(s *story) {
			s.ask(quota, 1, h.OK, 1)
			s.ask(quota, 3, h.Unknown, 0)
			s.ask(quota, 5, h.OK, 3)
			s.ask(quota, 7, h.Refused, 0)
		}},
		{"a use beyond it", over, func(s *story) {
			for i := range int64(4) {
				s.ask(quota, h.Time(1000*i), h.OK, i+1)
			}
		}},
		{"two uses are the first", []Rule{WrongResult}, func(s *story) { s.ask(quota, 1, h.OK, 1); s.ask(quota, 1, h.OK, 1) }},
		{"a failed call uses a unit", []Rule{WrongResult}, func(s *story) { s.ask(quota, 1, h.Failed, 0); s.ask(quota, 3, h.OK, 2) }},
		{"a new key is refused", []Rule{Withheld}, func(s *story) { s.ask(quota, 1, h.Refused, 0) }},
	} {
		t.Run(tt.name, func(t *testing.T) {
			s := newStory()
			tt.tell(s)
			if result := Run(s.Input); !slices.Equal(rules(result), tt.want) {
				t.Errorf("found %q, expected %q", result.Violations, tt.want)
			}
		})
	}
}
