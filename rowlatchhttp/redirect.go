package rowlatchhttp

import (
	"net/http"
	"net/url"
	"path"
	"strings"
)

// redirect is what an answer asks of the client. After one that sends it back, it comes with the same key.
type redirect uint8

const (
	notSentBack    redirect = iota
	toAnotherURL            // of the same host, as from a route that has moved, or from a handler that has done its work
	toOtherSlashes          // as from a router. The next request has the same fingerprint, so to replay this would be a loop.
)

func redirectOf(r request, rec *recorder) redirect {
	if rec.status != http.StatusMovedPermanently && rec.status != http.StatusTemporaryRedirect && rec.status != http.StatusPermanentRedirect {
		return notSentBack
	}
	from, err := url.ParseRequestURI(r.target())
	if err != nil {
		return notSentBack
	}
	switch to, err := from.Parse(rec.sent.Get("Location")); {
	case err != nil, to.Host != "" && !strings.EqualFold(to.Host, r.Host):
		return notSentBack
	case to.Path != from.Path && path.Clean(to.Path) == path.Clean(from.Path) && to.RawQuery == from.RawQuery:
		return toOtherSlashes
	}
	return toAnotherURL
}
