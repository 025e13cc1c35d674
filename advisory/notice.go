package advisory

import (
	"cmp"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

// notice tells other processes the name behind a key, which the server does not
// know. Notices only label what the server reports: a stale one shows nothing.
type notice struct {
	name    string
	key     Key
	since   time.Time
	waiting bool // the session holds the key's turnstile, for a caller that polls
	shared  bool
}

// notices describes the connection's grants. It leaves out young ones, so that brisk
// traffic does not change the text. The caller holds mu.
func (c *connection) notices() []notice {
	var all []notice
	for _, grants := range c.held {
		switch g := grants[0]; {
		case g.since.IsZero() || time.Since(g.since) < c.config.CheckInterval/2:
		case g.awaits != nil:
			all = append(all, notice{g.name, g.awaits.key, g.awaits.since, true, g.awaits.shared})
		default:
			all = append(all, notice{g.name, g.key, g.since, false, g.shared})
		}
	}
	return all
}

// published is a notice as another process reads it.
type published struct {
	name, key       string // key is empty if the writer left it out
	since           time.Time
	waiting, shared bool
}

const commentStart, commentEnd = "/* rowlatch ", "*/"

// formatNotices returns an SQL comment of at most limit bytes with the oldest
// notices. Each reads state,milliseconds,name,key: state is h (holds) or w
// (waits), in upper case for an exclusive lock. Escaping leaves nothing that
// could end a comment or a string.
func formatNotices(notices []notice, limit int, keyText func(notice) string) string {
	if len(notices) == 0 {
		return ""
	}
	slices.SortFunc(notices, func(a, b notice) int { return cmp.Or(a.since.Compare(b.since), cmp.Compare(a.name, b.name)) })
	comment := []byte(commentStart)
	for _, n := range notices {
		state := "h"
		if n.waiting {
			state = "w"
		}
		if !n.shared {
			state = strings.ToUpper(state)
		}
		entry := state + "," + strconv.FormatInt(n.since.UnixMilli(), 10) + "," + url.QueryEscape(n.name) + "," + url.QueryEscape(keyText(n)) + " "
		if len(comment)+len(entry)+len(commentEnd) <= limit {
			comment = append(comment, entry...)
		}
	}
	return string(comment) + commentEnd
}

// parseNotices returns the notices that text starts with. It skips what it does
// not understand, and a last entry that the server cut short.
func parseNotices(text string) []published {
	text, ok := strings.CutPrefix(text, commentStart)
	if !ok {
		return nil
	}
	text, _, _ = strings.Cut(text, commentEnd)
	entries := strings.Split(text, " ")
	var all []published
	for _, entry := range entries[:len(entries)-1] {
		fields := strings.Split(entry, ",")
		if len(fields) < 4 {
			continue
		}
		state := strings.ToLower(fields[0])
		millis, badTime := strconv.ParseInt(fields[1], 10, 64)
		name, badName := url.QueryUnescape(fields[2])
		key, badKey := url.QueryUnescape(fields[3])
		if badTime == nil && badName == nil && badKey == nil && (state == "h" || state == "w") {
			all = append(all, published{name, key, time.UnixMilli(millis), state == "w", state == fields[0]})
		}
	}
	return all
}
