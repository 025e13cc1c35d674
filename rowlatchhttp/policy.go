package rowlatchhttp

import (
	"fmt"
	"math/big"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/meter"
	"github.com/rowlatch/rowlatch/ratelimit"
)

// policy is a limit as draft-ietf-httpapi-ratelimit-headers-11 shows it.
type policy struct {
	name   string
	quoted string // name as a structured field's string
	header string
}

var policyName = regexp.MustCompile(`^[ -9;-~]{1,64}$`)

// maxInteger is the largest that a structured field holds.
const maxInteger = 999_999_999_999_999

func newPolicy(declared meter.Declared, name string) (policy, error) {
	limit, err := declared.Checked()
	if err != nil {
		return policy{}, err
	}
	count, burst := limit.Burst, ""
	if limit.Rate > 0 {
		count, burst = limit.Rate, fmt.Sprint("-burst-", limit.Burst)
	}
	if name == "" {
		name = fmt.Sprint(count, "-per-", strings.ReplaceAll(limit.Period.String(), "µ", "u"), burst)
	} else if !policyName.MatchString(name) {
		return policy{}, fmt.Errorf("rowlatch: rowlatchhttp.Policy(%s): a name is 1 to 64 printable ASCII characters, with no colon", errs.Show(name))
	}
	// The window is in whole seconds, so the quota is what the limit gives in that time.
	window := seconds(limit.Period)
	quota := new(big.Int).Mul(big.NewInt(count), big.NewInt(window*int64(time.Second)))
	if quota.Quo(quota, big.NewInt(int64(limit.Period))).Cmp(big.NewInt(maxInteger)) > 0 {
		quota.SetInt64(maxInteger)
	}
	quoted := strconv.Quote(name) // for such characters, Go's escapes are a structured field's
	return policy{name, quoted, fmt.Sprintf("%s;q=%d;w=%d", quoted, quota, window)}, nil
}

// seconds rounds up.
func seconds(d time.Duration) int64 {
	whole := int64(d / time.Second)
	if d%time.Second > 0 {
		whole++
	}
	return whole
}

// describe adds to the headers, which are lists with an item for each limit.
func (p policy) describe(h http.Header, r ratelimit.Result) {
	within := r.ResetAfter
	if !r.Allowed { // Retry-After must not come before its end
		within = r.RetryAfter
	}
	h.Add("RateLimit-Policy", p.header)
	h.Add("RateLimit", fmt.Sprintf("%s;r=%d;t=%d", p.quoted, min(int64(r.Remaining), maxInteger), seconds(within)))
}

func (p policy) exceeded(r ratelimit.Result) problem {
	return problem{
		Type: "https://iana.org/assignments/http-problem-types#quota-exceeded", Status: http.StatusTooManyRequests, Code: "rate_limited",
		Detail: "The rate limit is used up. Repeat the request after the time in Retry-After.", Violated: []string{p.name},
		retryAfter: max(seconds(r.RetryAfter), 1),
	}
}
