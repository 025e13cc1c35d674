package main

import (
	"os"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"
)

// Whatever minute a crontab names, starts around it share a tick, which the next firing does not.
func TestEveryMinuteOfACrontabHasOneTick(t *testing.T) {
	midnight := time.Date(2025, time.March, 1, 0, 0, 0, 0, time.UTC)
	for _, period := range []time.Duration{time.Minute, 5 * time.Minute, time.Hour, day, 7 * day} {
		for offset := time.Duration(0); offset < period; offset += time.Minute {
			due := midnight.Add(offset)
			tick := tickFor(due, period)
			if tick.After(due) || due.Sub(tick) >= period || !tickFor(due.Add(period), period).Equal(tick.Add(period)) {
				t.Fatalf("every %v: %v has the tick %v", period, due, tick)
			}
			for _, off := range []time.Duration{-min(period/4, 30*time.Second), -1, time.Second, 30*time.Second - 1} {
				if got := tickFor(due.Add(off).In(time.FixedZone("", 5*3600+1800)), period); !got.Equal(tick) {
					t.Fatalf("every %v: a start %v from %v has the tick %v, want %v", period, off, due, got, tick)
				}
			}
		}
	}
}

func TestADailyLineKeepsItsTicksThroughSummerTime(t *testing.T) {
	for _, name := range []string{"Europe/London", "Europe/Berlin", "America/New_York", "Australia/Lord_Howe", "Asia/Kolkata"} {
		zone, err := time.LoadLocation(name)
		must(t, err)
		for hour := range 24 {
			var last time.Time
			for d := range 366 {
				due := time.Date(2027, time.January, 1+d, hour, 0, 0, 0, zone)
				tick := tickFor(due, day)
				if due.Hour() != hour { // summer time has left this hour out
					last = time.Time{}
					continue
				}
				if tick.After(due) || !last.IsZero() && tick.Sub(last) != day {
					t.Fatalf("%v has the tick %v, after %v", due, tick, last)
				}
				last = tick
			}
		}
	}
}

func TestOncePerRefusesBadFlags(t *testing.T) {
	for _, flags := range []string{"0", "999ms", "3651d", "1h --slots 2", "1h --min-hold 1m"} {
		args := strings.Fields("run --once-per " + flags + " job --")
		contains(t, cli("").exits(t, exitUsage, append(args, os.Args[0])...), "--once-per")
	}
}
