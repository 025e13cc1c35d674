package store

import (
	"testing"
	"time"
)

func TestTicksCountFrom1970(t *testing.T) {
	now := time.Date(2025, time.March, 4, 5, 6, 7, 8, time.FixedZone("", 5*3600+1800))
	for period, want := range map[time.Duration]string{
		time.Hour:          "2025-03-03T23:00:00Z",
		24 * time.Hour:     "2025-03-03T00:00:00Z",
		7 * 24 * time.Hour: "2025-02-27T00:00:00Z", // a Thursday
	} {
		tick := TickAt(now, period)
		if got := tick.Format(time.RFC3339Nano); got != want || !TickAt(tick, period).Equal(tick) || !TickAt(tick.Add(-1), period).Equal(tick.Add(-period)) {
			t.Errorf("the tick of %v is %s, want %s", period, got, want)
		}
	}
}
