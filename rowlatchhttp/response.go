package rowlatchhttp

import (
	"maps"
	"net/http"
	"slices"

	"github.com/rowlatch/rowlatch/internal/conn"
)

// response is what a handler has answered. Its JSON is a stored format.
type response struct {
	conn.NeverUndone // a handler's failure rolls back the key too

	Status int     `json:"status"`
	Header []field `json:"header,omitempty"` // what the handler changed, with its trailers
	Body   []byte  `json:"body,omitempty"`
}

// field has bytes, since a header need not be UTF-8. With no values it removes its header.
type field struct {
	Name   []byte   `json:"name"`
	Values [][]byte `json:"values,omitempty"`
	Added  bool     `json:"added,omitempty"` // to the values of an outer middleware, which differ for each request
}

// changes returns the fields that turn the header before into after.
func changes(before, after http.Header) (fields []field) {
	for name := range before {
		if _, kept := after[name]; !kept {
			fields = append(fields, field{Name: []byte(name)})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(after)) {
		old, had := before[name]
		values := after[name]
		if had && slices.Equal(old, values) {
			continue
		}
		f := field{Name: []byte(name)}
		if f.Added = len(values) > len(old) && slices.Equal(old, values[:len(old)]) && (len(old) > 0 || name == "Vary"); f.Added {
			values = values[len(old):]
		}
		for _, value := range values {
			f.Values = append(f.Values, []byte(value))
		}
		fields = append(fields, f)
	}
	return fields
}

// size counts a few bytes more for each field and value, so that it bounds their JSON too.
func (r response) size() int {
	const overhead = 40
	n := len(r.Body)
	for _, f := range r.Header {
		n += len(f.Name) + overhead
		for _, value := range f.Values {
			n += len(value) + overhead
		}
	}
	return n
}

// passing are the headers that are true only of the exchange in which they were sent, or are secret.
var passing = []string{"Set-Cookie", "Date", "Connection", "Keep-Alive", "Ratelimit", "Ratelimit-Policy", replayedHeader}

const replayedHeader = "Idempotent-Replayed"

// lasting returns r as its repeats get it.
func (r response) lasting() response {
	r.Header = slices.DeleteFunc(slices.Clone(r.Header), func(f field) bool {
		return slices.Contains(passing, http.CanonicalHeaderKey(string(f.Name)))
	})
	if len(r.Header) == 0 {
		r.Header = nil
	}
	return r
}

func (r response) send(w http.ResponseWriter) {
	for _, f := range r.Header {
		var values []string
		if f.Added {
			values = slices.Clone(w.Header()[string(f.Name)])
		}
		for _, value := range f.Values {
			values = append(values, string(value))
		}
		w.Header()[string(f.Name)] = values
	}
	w.WriteHeader(r.Status)
	if len(r.Body) > 0 {
		_, _ = w.Write(r.Body) // a client that has gone can repeat the request
	}
}
