package store

import (
	"slices"
	"testing"
	"time"
)

func TestGatheringEndsWhenAllAreBack(t *testing.T) {
	g := gathering{missing: 2, timer: time.NewTimer(time.Hour), rest: 7}
	if g.arrive(); g.timer == nil {
		t.Fatal("it ended with one caller to come")
	}
	if g.arrive(); g != (gathering{}) {
		t.Fatalf("it is left as %+v", g)
	}
}

func TestGatheringGivesUpOnCallersThatStayAway(t *testing.T) {
	var g gathering
	var rests []int
	for range 8 {
		g.timer = time.NewTimer(time.Hour)
		g.end(false)
		rests = append(rests, g.resting)
	}
	if want := []int{0, 1, 3, 7, 15, 31, maxRest, maxRest}; !slices.Equal(rests, want) {
		t.Errorf("it rested for %v batches, want %v", rests, want)
	}
}
