package check

import (
	"slices"
	"testing"

	h "github.com/rowlatch/rowlatch/harness/faults/history"
)

// tick adds a run that takes a millisecond.
func (s *story) tick(at h.Time, tick, token int64, outcome h.Outcome) {
	s.Evidence = h.Ticks
	s.call(at, at+1, outcome, h.Op{Kind: h.Tick, Key: tick, Token: token})
}

func TestStoriesOfTicks(t *testing.T) {
	repeated := []Rule{Repeated}
	for _, tt := range []struct {
		name string
		want []Rule
		tell func(s *story)
	}{
		{"a tick is retried until it is recorded", nil, func(s *story) {
			s.tick(1, 7, 1, h.Failed)
			s.tick(3, 7, 2, h.Pending)
			s.tick(5, 7, 3, h.OK)
			s.tick(7, 8, 4, h.OK)
		}},
		{"it runs after that", repeated, func(s *story) { s.tick(1, 7, 1, h.OK); s.tick(3, 7, 2, h.Failed) }},
		{"an earlier one does", repeated, func(s *story) { s.tick(1, 7, 1, h.OK); s.tick(3, 6, 2, h.OK) }},
		{"a paused holder runs late", nil, func(s *story) { s.tick(1, 7, 2, h.OK); s.tick(3, 7, 1, h.Failed) }},
		{"and is told that it succeeded", repeated, func(s *story) { s.tick(1, 7, 2, h.OK); s.tick(3, 7, 1, h.OK) }},
		{"a failover loses a success", nil, func(s *story) { s.failover(); s.tick(12, 7, 1, h.OK); s.tick(30, 7, 2, h.OK) }},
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
