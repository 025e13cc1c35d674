package meter

import (
	"maps"
	"sync"
	"time"
)

// suspects are the keys of batches that have stalled. Each has a lane to itself until a call gets through, so that the others go on.
type suspects struct {
	mu    sync.Mutex
	until map[string]time.Time
}

// lane returns key if it is a suspect, or else nothing.
func (s *suspects) lane(key string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if until, found := s.until[key]; found && time.Now().Before(until) {
		return key
	}
	return ""
}

func (s *suspects) add(keys []*keyed) {
	const memory = time.Minute
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	maps.DeleteFunc(s.until, func(_ string, until time.Time) bool { return until.Before(now) })
	for _, k := range keys {
		s.until[k.key] = now.Add(memory)
	}
}

func (s *suspects) clear(key string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.until, key)
}
