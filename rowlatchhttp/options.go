package rowlatchhttp

import (
	"log/slog"
	"time"

	"github.com/rowlatch/rowlatch/idempotency"
)

// An Option configures [Idempotent] or [Limit]. Each ignores the options that
// do not concern it, so one list can serve both.
type Option func(*options)

type options struct {
	logger *slog.Logger

	keyOptional, outside bool
	maxBody              int64
	docs                 string
	keys                 []idempotency.Option

	policy   string
	failOpen bool
	patience time.Duration
}

func configure(opts []Option) options {
	o := options{maxBody: 1 << 20, patience: 5 * time.Second}
	for _, opt := range opts {
		if opt != nil {
			opt(&o)
		}
	}
	return o
}

// Logger sets where the causes of failures are logged. The default is [slog.Default].
func Logger(l *slog.Logger) Option { return func(o *options) { o.logger = l } }

// KeyOptional has [Idempotent] pass a request without a key to the handler, as it does a GET.
// Such a request runs in no transaction, so a handler that needs one calls
// rowlatch.InTx on what rowlatch.Current returns.
func KeyOptional() Option { return func(o *options) { o.keyOptional = true } }

// MaxBody sets the most bytes that [Idempotent] takes in a request's body, which it keeps in
// memory. The default is 1 MiB.
func MaxBody(n int64) Option { return func(o *options) { o.maxBody = n } }

// Keys gives [Idempotent] options of package idempotency, such as Retention, Wait, TTL and Schema.
func Keys(opts ...idempotency.Option) Option {
	return func(o *options) { o.keys = append(o.keys, opts...) }
}

// Docs gives the URL of your API's page on idempotency keys, as the type of the problems
// that are about a key. The IETF draft recommends such a link.
func Docs(url string) Option { return func(o *options) { o.docs = url } }

// Outside suits a handler that calls a slow outside system. [Idempotent] then runs it under a claim
// from [idempotency.Begin], in no transaction and holding no connection, so nothing that it does is undone.
//
// A status from 400 to 499 says that nothing was done, and frees the key. After a status of 500 or
// more, a panic, or a failure once the client has gone, the outside call is in doubt. Repeats then
// get 409 until the claim's [idempotency.TTL] is over, and run the handler again. So pass the key on to the other system.
func Outside() Option { return func(o *options) { o.outside = true } }

// Policy names the limit of [Limit] in its headers, with 1 to 64 printable ASCII characters other than a colon.
// Middlewares share a client's allowance if their names are the same. The default name
// describes the limit, as in "100-per-1m0s-burst-20".
func Policy(name string) Option { return func(o *options) { o.policy = name } }

// FailOpen has [Limit] let a request through if the database fails, or has not answered within wait.
// By default the answer is then 503, and the wait is five seconds.
func FailOpen(wait time.Duration) Option {
	return func(o *options) { o.failOpen, o.patience = true, wait }
}
