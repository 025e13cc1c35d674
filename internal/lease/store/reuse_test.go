package store

import (
	"strconv"
	"testing"
	"time"
)

func TestNamesThatComeBackAreKeptForLonger(t *testing.T) {
	var r reuse
	var now time.Duration
	for _, step := range []struct {
		what   string
		after  time.Duration
		prefix string
		names  int
		want   time.Duration
	}{
		{"new names", 0, "a", 5000, sweepAge},
		{"names that are back at once", time.Second, "a", 5000, sweepAge},
		{"a few that are back late", 10 * time.Second, "a", manyReused - 1, sweepAge},
		{"many that are back late", time.Second, "a", 5000, reusedAge},
		{"new names soon afterwards", 10 * time.Second, "b", 5000, reusedAge},
		{"names that are back too late to keep", reusedFor, "b", 5000, sweepAge},
	} {
		now += step.after
		for i := range step.names {
			r.note(step.prefix+strconv.Itoa(i), func() time.Duration { return now })
		}
		if got := r.age(now); got != step.want {
			t.Errorf("after %s the age is %v, want %v", step.what, got, step.want)
		}
	}
}
