package catalog

import (
	"time"

	"github.com/rowlatch/rowlatch/internal/conn"
)

// Age makes the descriptions that h's pool keeps older by d. No call may be under way.
func Age(h *conn.Handle, d time.Duration) {
	for _, e := range conn.Part[cache](h.Home()).places {
		e.read = e.read.Add(-d)
	}
}
