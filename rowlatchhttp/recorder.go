package rowlatchhttp

import (
	"fmt"
	"net/http"
	"strings"
	"time"
)

// MaxResponse is the most bytes in a response under [Idempotent], with its headers.
const MaxResponse = 700 << 10 // which in base64 is within idempotency.MaxResult

var errTooLarge = fmt.Errorf("rowlatch: the response is larger than rowlatchhttp.MaxResponse, which is %d bytes", MaxResponse)

// recorder holds back a response. It has no Unwrap, through which a handler could reach the client.
type recorder struct {
	client   http.ResponseWriter
	header   http.Header
	sent     http.Header // header as it was at WriteHeader, or nil before that
	status   int
	body     []byte
	overflow bool
}

func newRecorder(client http.ResponseWriter) *recorder {
	return &recorder{client: client, header: client.Header().Clone()}
}

func (r *recorder) Header() http.Header { return r.header }

// WriteHeader lets a failure replace a success, none of which has been sent. It
// may come from a middleware that has recovered from a panic halfway through the work.
func (r *recorder) WriteHeader(status int) {
	if r.sent != nil && (status < http.StatusBadRequest || r.status >= http.StatusBadRequest) {
		return
	}
	if r.sent != nil {
		r.body, r.overflow = nil, false
		r.header.Del("Content-Length")
	}
	// net/http would panic too, but only once the response had been stored.
	if status < 100 || status > 999 || status == http.StatusSwitchingProtocols {
		panic(fmt.Sprintf("rowlatch: a handler under rowlatchhttp.Idempotent cannot answer with status %d", status))
	}
	if status >= http.StatusOK {
		r.status, r.sent = status, r.header.Clone()
	}
}

func (r *recorder) Write(p []byte) (int, error) {
	r.WriteHeader(http.StatusOK)
	if len(p) > 0 && (r.status == http.StatusNoContent || r.status == http.StatusNotModified) {
		return 0, http.ErrBodyNotAllowed
	}
	if r.overflow = r.overflow || len(r.body)+len(p) > MaxResponse; r.overflow {
		return 0, errTooLarge
	}
	r.body = append(r.body, p...)
	return len(p), nil
}

// Flush settles the status and the headers, and sends nothing.
func (r *recorder) Flush() { r.WriteHeader(http.StatusOK) }

func (r *recorder) SetReadDeadline(t time.Time) error {
	return http.NewResponseController(r.client).SetReadDeadline(t)
}

func (r *recorder) SetWriteDeadline(t time.Time) error {
	return http.NewResponseController(r.client).SetWriteDeadline(t)
}

// finish returns the response of a handler that has returned.
func (r *recorder) finish() (response, error) {
	r.WriteHeader(http.StatusOK)
	for name, values := range r.header {
		if strings.HasPrefix(name, http.TrailerPrefix) {
			r.sent[name] = values
		}
	}
	for name := range strings.SplitSeq(strings.Join(r.sent["Trailer"], ","), ",") {
		if name = http.CanonicalHeaderKey(strings.TrimSpace(name)); r.header[name] != nil {
			delete(r.sent, name)
			r.sent[http.TrailerPrefix+name] = r.header[name]
		}
	}
	answer := response{Status: r.status, Header: changes(r.client.Header(), r.sent), Body: r.body}
	if r.overflow || answer.size() > MaxResponse {
		return response{}, errTooLarge
	}
	return answer, nil
}
