package apply

import (
	"cmp"
	"math/big"
	"strings"

	"github.com/rowlatch/rowlatch/internal/rowkey"
	"github.com/rowlatch/rowlatch/internal/shape"
	"github.com/rowlatch/rowlatch/internal/stmt"
)

// amount is an exact number. The zero amount is 0.
type amount struct {
	small int64
	large *big.Rat // in place of small, if it is set. Nobody modifies it.
	scale int      // the digits after the point that the server would show
}

// amountOf reads a value as it is bound or scanned.
func amountOf(v any) (amount, bool) {
	if n, ok := v.(int64); ok {
		return amount{small: n}, true
	}
	const longest = 200
	text := rowkey.Part(v)
	if stmt.Is[float64](v) || len(text) > longest || !shape.IsNumeral(text) || strings.ContainsAny(text, "eE") {
		return amount{}, false
	}
	r, ok := new(big.Rat).SetString(text)
	if !ok {
		return amount{}, false
	}
	_, fraction, _ := strings.Cut(text, ".")
	return exactly(r, len(fraction)), true
}

func exactly(r *big.Rat, scale int) amount {
	if scale == 0 && r.Num().IsInt64() {
		return amount{small: r.Num().Int64()}
	}
	return amount{large: r, scale: scale}
}

func (a amount) rat() *big.Rat {
	if a.large != nil {
		return a.large
	}
	return new(big.Rat).SetInt64(a.small)
}

func (a amount) plus(b amount) amount {
	if sum := a.small + b.small; a.large == nil && b.large == nil && (sum > a.small) == (b.small > 0) {
		return amount{small: sum}
	}
	return exactly(new(big.Rat).Add(a.rat(), b.rat()), max(a.scale, b.scale))
}

func (a amount) compare(b amount) int {
	if a.large == nil && b.large == nil {
		return cmp.Compare(a.small, b.small)
	}
	return a.rat().Cmp(b.rat())
}

// value returns a as a clause would have it: an int64, or else text.
func (a amount) value() any {
	if a.large == nil {
		return a.small
	}
	return a.large.FloatString(a.scale)
}
