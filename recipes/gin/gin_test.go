package gin_test

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/gin-gonic/gin"

	"github.com/rowlatch/rowlatch/idempotency"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/migrations"
	"github.com/rowlatch/rowlatch/recipes/internal/recipe"
	"github.com/rowlatch/rowlatch/rowlatchhttp"
)

func TestMain(m *testing.M) {
	gin.SetMode(gin.TestMode)
	gin.DefaultErrorWriter = io.Discard
	testdb.Main(m)
}

// under returns handler under a net/http middleware. Each run of it gets a new gin.Context.
func under(e *gin.Engine, middleware func(http.Handler) http.Handler, handler gin.HandlerFunc) gin.HandlerFunc {
	if !e.ContextWithFallback {
		panic("set ContextWithFallback, or a gin.Context hides the transaction")
	}
	return func(c *gin.Context) {
		middleware(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			run := gin.CreateTestContextOnly(w, e)
			run.Request, run.Params, run.Keys = r, c.Params, maps.Clone(c.Keys)
			handler(run)
			if c.Errors = run.Errors; len(run.Errors) > 0 && run.Writer.Status() < 400 {
				run.Status(http.StatusInternalServerError) // so that c.Error undoes the writes
			}
			if run.Writer.Status() != http.StatusOK { // which gin has noted and not yet written
				run.Writer.WriteHeaderNow()
			}
		})).ServeHTTP(c.Writer, c.Request.WithContext(c.Copy()))
		c.Abort() // The route ends here, also after a replay or a refusal.
	}
}

func authenticate(c *gin.Context) {
	if c.GetHeader("User") == "" {
		c.AbortWithStatus(http.StatusUnauthorized)
	}
	c.Set("user", c.GetHeader("User"))
}

// handler passes c itself as the context, as gin's users do.
func handler(s *recipe.Service) gin.HandlerFunc {
	return func(c *gin.Context) {
		status, answer := s.Pay(c, c.GetString("user"), c.Param("shop"), c.Param("kind"), c.Request.Body)
		switch c.Param("kind") {
		case "error":
			_ = c.Error(errors.New("left to a middleware"))
		case "empty":
			c.Status(http.StatusNoContent)
		case "flush":
			c.String(status, "%s", answer)
			c.Writer.Flush()
			_, _ = c.Writer.WriteString(recipe.Rest)
		default:
			c.String(status, "%s", answer)
		}
	}
}

func router(s *recipe.Service, earlier ...gin.HandlerFunc) http.Handler {
	db, limiter, api, pay := s.DB, s.Limiter, s.Limit, handler(s)

	user := func(r *http.Request) string { return r.Context().Value("user").(string) } // from c.Set("user", id)
	limit, once := rowlatchhttp.Limit(limiter, api, user), rowlatchhttp.Idempotent(db, user)

	e := gin.New()

	e.Use(earlier...)

	e.ContextWithFallback = true
	e.Use(gin.Recovery(), authenticate)
	e.POST("/shops/:shop/payments/:kind", under(e, func(h http.Handler) http.Handler { return limit(once(h)) }, pay))

	return e
}

func TestRoutes(t *testing.T) {
	recipe.Routes(t, func(s *recipe.Service) http.Handler { return router(s) })
}

// gin's handlers can answer without writing anything.
func TestAnswersThatAreNotWritten(t *testing.T) {
	s := recipe.Serve(t, testdb.New(t, "sqlite/sql"), func(s *recipe.Service) http.Handler {
		return router(s, func(c *gin.Context) {
			if c.Next(); len(c.Errors) > 0 {
				c.String(http.StatusTeapot, "%s", c.Errors.Last())
			}
		})
	})
	_, body := s.Post("ann", "k", "error", recipe.Reply{Status: http.StatusTeapot, Runs: 1})
	recipe.Same(t, "the middleware's answer", body, "left to a middleware")
	s.Post("ann", "k", "empty", recipe.Reply{Status: http.StatusNoContent, Runs: 1, Balance: 1})
	s.Post("ann", "k", "empty", recipe.Reply{Status: http.StatusNoContent, Replayed: true, Balance: 1})
}

func TestOutsideHandlerThatGivesUpIsNotReplayed(t *testing.T) {
	db, e := testdb.New(t, "sqlite/sql"), gin.New()
	if err := migrations.Up(t.Context(), db.SQL, db.Dialect); err != nil {
		t.Fatal(err)
	}
	ctx, hangUp := context.WithCancel(t.Context())
	defer hangUp()
	once := rowlatchhttp.Idempotent(db.DB, func(*http.Request) string { return "ann" }, rowlatchhttp.Outside(), rowlatchhttp.Keys(idempotency.Wait(0)))
	e.ContextWithFallback = true
	e.POST("/", under(e, once, func(*gin.Context) { hangUp() }))
	post := func(ctx context.Context) int {
		w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodPost, "/", nil)
		r.Header.Set("Idempotency-Key", "k")
		e.ServeHTTP(w, r)
		return w.Code
	}
	post(ctx)
	recipe.Same(t, "the repeat's status", post(t.Context()), http.StatusConflict)
}

// The usual adapter for net/http middleware calls Next, which does nothing the second time.
func TestAdapterThatCannotRerun(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		s := recipe.Serve(t, db, func(s *recipe.Service) http.Handler {
			once := rowlatchhttp.Idempotent(s.DB, func(*http.Request) string { return "ann" }, rowlatchhttp.Logger(slog.New(slog.DiscardHandler)))
			e := gin.New()
			e.ContextWithFallback = true
			e.POST("/shops/:shop/payments/:kind", func(c *gin.Context) {
				once(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					c.Writer, c.Request = gin.CreateTestContextOnly(w, e).Writer, r
					c.Next()
				})).ServeHTTP(c.Writer, c.Request)
			}, handler(s))
			return e
		})
		s.Post("ann", "k", "deadlock", recipe.Reply{Status: http.StatusServiceUnavailable, Runs: 1})
		s.Post("ann", "k", "plain", recipe.Reply{Status: http.StatusCreated, Runs: 1, Balance: 1})
	}, recipe.Routers)
}
