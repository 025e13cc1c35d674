package api

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"unicode/utf8"
)

// decode reads a body that is one JSON object, with no fields but those of v.
func decode[T any](r *http.Request, v *T) error {
	body, err := io.ReadAll(r.Body)
	if large, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return &problem{http.StatusRequestEntityTooLarge, "too_large", fmt.Sprintf("the body is over %d bytes", large.Limit)}
	}
	if err != nil || !utf8.Valid(body) || !json.Valid(body) || bytes.TrimSpace(body)[0] != '{' {
		return badRequest("the body must be one JSON object in UTF-8")
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(v); err != nil {
		return badRequest("%v", err)
	}
	return nil
}

func reply[T any](w http.ResponseWriter, status int, v T) error {
	w.Header().Set("Content-Type", cmp.Or(w.Header().Get("Content-Type"), "application/json"))
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(v) // fails only if the client has gone
	return nil
}

// replyOK answers with what a call to the store returned.
func replyOK[T any](w http.ResponseWriter, v T, err error) error {
	if err != nil {
		return err
	}
	return reply(w, http.StatusOK, v)
}

// withID serves a route that has an {id}.
func withID(next func(w http.ResponseWriter, r *http.Request, id int64) error) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		id, err := strconv.ParseInt(r.PathValue("id"), 10, 64)
		if err != nil || id < 1 {
			return badRequest("the id in the path must be a positive integer")
		}
		return next(w, r, id)
	}
}

func queryInt(r *http.Request, name string, fallback, least, most int64) (int64, error) {
	n, err := strconv.ParseInt(cmp.Or(r.URL.Query().Get(name), strconv.FormatInt(fallback, 10)), 10, 64)
	if err != nil || n < least || n > most {
		return 0, badRequest("%s must be an integer from %d to %d", name, least, most)
	}
	return n, nil
}
