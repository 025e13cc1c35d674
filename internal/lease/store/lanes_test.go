package store

import (
	"slices"
	"testing"
	"time"
)

func TestReleasesPassAttemptsOnce(t *testing.T) {
	l := lanes{conns: 1}
	for _, k := range []kind{kindTake, kindRelease, kindRelease, kindJoin, kindRelease} {
		l.add(&op{kind: k}, &batch{Key: k})
	}
	var order []kind
	for b := l.next(time.Now(), false, false); b != nil; b = l.next(time.Now(), false, false) {
		l.start(b)
		l.end(b)
		order = append(order, b.Key)
	}
	if want := []kind{kindRelease, kindTake, kindRelease, kindJoin, kindRelease}; !slices.Equal(order, want) {
		t.Errorf("the batches ran as %v, want %v", order, want)
	}
}
