package rowlatchhttp

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"path"
	"reflect"
	"strings"
)

// request is one whose body has been read, so that it can be served more than once.
type request struct {
	*http.Request
	key  string
	body []byte
}

var errConsumed = errors.New("rowlatch: something has read the request's body before rowlatchhttp.Idempotent, " +
	"which needs it to tell a repeat from another request: put Idempotent first, or restore the body")

// read takes the body of r, before any connection is held for a client that may be slow.
func read(w http.ResponseWriter, r *http.Request, key string, most int64) (request, error) {
	if r.ContentLength > most {
		return request{}, &http.MaxBytesError{Limit: most}
	}
	if r.Body == nil {
		return request{r, key, nil}, nil
	}
	own, drained := inspect(r.Body)
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, most))
	if errors.Is(err, http.ErrBodyReadAfterClose) {
		return request{}, errConsumed
	}
	if err == nil && len(body) == 0 && r.ContentLength != 0 { // the length may be unknown
		if len(r.PostForm) > 0 && r.MultipartForm == nil { // as after a check for a CSRF token
			return request{r, key, []byte(r.PostForm.Encode())}, nil
		}
		if r.ContentLength > 0 || r.MultipartForm != nil || drained {
			return request{}, errConsumed
		}
	}
	if err == nil && own && int64(len(body)) < r.ContentLength {
		return request{}, errConsumed
	}
	return request{r, key, body}, err
}

// inspect reports whether body is the server's own, which no middleware has decoded or put back, and has been
// read to its end. Only a private field tells that from an empty body of unknown length.
func inspect(body io.Reader) (own, drained bool) {
	if v := reflect.Indirect(reflect.ValueOf(body)); v.Kind() == reflect.Struct && strings.HasPrefix(v.Type().PkgPath(), "net/http") {
		if seen := v.FieldByName("sawEOF"); seen.Kind() == reflect.Bool {
			return true, seen.Bool()
		}
	}
	return false, false
}

// target is the path and the query as the client sent them, before any prefix was stripped.
func (r request) target() string {
	if u, err := url.ParseRequestURI(r.RequestURI); err == nil && u.IsAbs() { // as through a proxy
		return u.RequestURI()
	}
	return cmp.Or(r.RequestURI, r.URL.RequestURI())
}

// fingerprint is a stored format: a repeat that crosses a deploy must get the same one.
//
// It leaves out the host, since a repeat may go to another instance, the
// slashes and dot segments that a router redirects for, and a multipart boundary, which clients choose anew each time.
func (r request) fingerprint() []byte {
	parts := [][]byte{r.body}
	if kind, params, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); strings.HasPrefix(kind, "multipart/") {
		parts = bytes.Split(r.body, []byte("--"+params["boundary"]))
	}
	where, query, _ := strings.Cut(r.target(), "?")
	sum := sha256.New()
	for _, part := range append([][]byte{[]byte(r.Method), []byte(path.Clean(where)), []byte(query)}, parts...) {
		_, _ = fmt.Fprintf(sum, "%d:%s", len(part), part)
	}
	return sum.Sum(nil)
}

// lend calls use with a copy of r, which has its whole body and has its key without quotes.
func (r request) lend(ctx context.Context, use func(*http.Request)) {
	c := r.Clone(ctx)
	c.Body = io.NopCloser(bytes.NewReader(r.body))
	c.Header.Set(keyHeader, r.key)
	defer func() {
		if c.MultipartForm != nil && r.MultipartForm == nil { // the server cleans up only after its own copy
			_ = c.MultipartForm.RemoveAll()
		}
	}()
	use(c)
}
