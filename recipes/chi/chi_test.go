package chi_test

import (
	"context"
	"io"
	"net/http"
	"testing"

	"github.com/go-chi/chi/v5"
	"github.com/go-chi/chi/v5/middleware"

	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/recipes/internal/recipe"
	"github.com/rowlatch/rowlatch/rowlatchhttp"
)

func TestMain(m *testing.M) { testdb.Main(m) }

type userKey struct{}

func authenticate(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user := r.Header.Get("User"); user != "" {
			next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), userKey{}, user)))
		} else {
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
}

func userOf(r *http.Request) string { return r.Context().Value(userKey{}).(string) }

func handler(t *testing.T, s *recipe.Service) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		kind := chi.URLParam(r, "kind")
		recipe.Same(t, "the pattern", chi.RouteContext(r.Context()).RoutePattern(), "/shops/{shop}/payments/{kind}")
		status, answer := s.Pay(r.Context(), userOf(r), r.PathValue("shop"), kind, r.Body)
		w.Header().Set("Content-Type", recipe.Plaintext)
		w.WriteHeader(status)
		_, _ = io.WriteString(w, answer)
		if kind == "flush" {
			w.(http.Flusher).Flush()
			_, _ = io.WriteString(w, recipe.Rest)
		}
	}
}

func TestOnTheRouter(t *testing.T) {
	recipe.Routes(t, func(s *recipe.Service) http.Handler {
		db, limiter, api, pay := s.DB, s.Limiter, s.Limit, handler(t, s)

		r := chi.NewRouter()
		r.Use(middleware.Recoverer, authenticate)
		r.Use(rowlatchhttp.Limit(limiter, api, userOf), rowlatchhttp.Idempotent(db, userOf))
		r.Route("/shops/{shop}", func(r chi.Router) {
			r.Post("/payments/{kind}", pay)
		})

		return r
	})
}

// Each place has got further in chi's routing. The decoys get a rerun that has not been routed as the first run was.
func TestElsewhere(t *testing.T) {
	const shop, payment = "/shops/{shop}", "/payments/{kind}"
	type place func(root, sub chi.Router, once func(http.Handler) http.Handler, pay http.HandlerFunc)
	for name, mount := range map[string]place{
		"on a mount": func(root, sub chi.Router, once func(http.Handler) http.Handler, pay http.HandlerFunc) {
			sub.Post("/{shop}"+payment, pay) // whose parameters chi writes over the mount's
			root.With(once).Mount("/shops", sub)
		},
		"in a subrouter": func(root, sub chi.Router, once func(http.Handler) http.Handler, pay http.HandlerFunc) {
			sub.Use(once)
			sub.Route("/payments", func(r chi.Router) { r.Post("/{kind}", pay) })
			root.Mount(shop, sub)
		},
		"on a route": func(root, sub chi.Router, once func(http.Handler) http.Handler, pay http.HandlerFunc) {
			sub.With(once).Post(payment, pay)
			root.Mount(shop, sub)
		},
	} {
		t.Run(name, func(t *testing.T) {
			recipe.Routes(t, func(s *recipe.Service) http.Handler {
				root, sub := chi.NewRouter(), chi.NewRouter()
				root.Use(middleware.Recoverer, authenticate, rowlatchhttp.Limit(s.Limiter, s.Limit, userOf))
				mount(root, sub, rowlatchhttp.Idempotent(s.DB, userOf), handler(t, s))
				for _, decoy := range []string{"/", "/{other}"} {
					sub.Post(decoy, func(http.ResponseWriter, *http.Request) {})
				}
				return root
			})
		})
	}
}
