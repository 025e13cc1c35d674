package rowlatchhttp

import (
	"context"
	"errors"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
)

var errNotRerun = errors.New("rowlatch: after a deadlock, the router did not run the handler under rowlatchhttp.Idempotent again, " +
	"as gin's Next does not: wrap the handler itself")

// run is the context of one run of the handler. It sees what is looked up in it.
type run struct {
	context.Context
	route *route
	used  atomic.Bool
}

func (r *run) Value(key any) any {
	r.used.Store(true)
	value := r.Context.Value(key)
	r.route.keep(value)
	return value
}

// route is how far chi had routed a request when that reached the middleware. chi keeps this in the
// context and changes it in each subrouter, so a second run would be given to another handler, or to none.
type route struct {
	mu          sync.Mutex
	live, saved reflect.Value // of chi's Context, which this package does not link
}

// keep copies value if it is chi's. Whoever is to change that must first look it up.
func (r *route) keep(value any) {
	v := reflect.ValueOf(value)
	if v.Kind() != reflect.Pointer || v.IsNil() {
		return
	}
	if t := v.Type().Elem(); t.Name() == "Context" && strings.HasPrefix(t.PkgPath(), "github.com/go-chi/chi") {
		r.mu.Lock()
		defer r.mu.Unlock()
		if !r.live.IsValid() {
			r.live, r.saved = v.Elem(), reflect.New(t).Elem()
			assign(r.saved, r.live)
		}
	}
}

// rewind puts back what a run has changed.
func (r *route) rewind() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.live.IsValid() {
		assign(r.live, r.saved)
	}
}

// assign sets to to from, with slices of its own.
func assign(to, from reflect.Value) {
	to.Set(from)
	unshare(to)
}

func unshare(v reflect.Value) {
	switch v = reflect.NewAt(v.Type(), v.Addr().UnsafePointer()).Elem(); v.Kind() { // which reaches private fields too
	case reflect.Struct:
		for i := range v.NumField() {
			unshare(v.Field(i))
		}
	case reflect.Slice:
		v.Set(reflect.AppendSlice(reflect.Zero(v.Type()), v))
	}
}
