package shape

import (
	"errors"
	"fmt"
	"math/big"
)

func bindBool(v any) (Bound, error) {
	switch v.(type) {
	case bool:
		return Bound{Value: v, Fit: Exact}, nil
	case string, []byte:
		text, _ := numeralOf(v)
		return Bound{Value: text}, nil
	}
	switch text, _ := numeralOf(v); {
	case foreign(v):
		return Bound{}, errForeign
	case text == "0" || text == "1":
		return Bound{Value: text == "1", Fit: Exact}, nil
	}
	return Bound{}, errors.New("it is neither true nor false")
}

// bindBits takes a number for its binary digits. MySQL would store the bytes of its text.
func (c *Column) bindBits(v any, use Use) (Bound, error) {
	bits, fit := new(big.Int), Exact
	switch x := v.(type) {
	case octets:
		bits, fit = bits.SetBytes(x), Respelt
	case []byte:
		if c.Dialect.TypedArgs {
			return Bound{Value: string(x)}, nil
		}
		bits, fit = bits.SetBytes(x), Respelt
	case string:
		if c.Dialect.TypedArgs {
			return Bound{Value: v}, nil
		}
		bits, fit = bits.SetBytes([]byte(x)), Respelt // as a string field reads the column
	default:
		text, _ := numeralOf(v)
		if _, ok := bits.SetString(text, 10); foreign(v) {
			return Bound{}, errForeign
		} else if !ok {
			return Bound{}, errors.New("it is not a whole number")
		}
	}
	switch fits := bits.Sign() >= 0 && (bits.BitLen() <= c.Size || c.Size == 0); {
	case !fits && (use == Store || c.Dialect.TypedArgs):
		return Bound{}, errRange
	case c.Dialect.TypedArgs:
		return Bound{Value: fmt.Sprintf("%0*b", c.Size, bits), Fit: fit}, nil
	case bits.IsInt64():
		return Bound{Value: bits.Int64(), Fit: fit}, nil
	case bits.IsUint64():
		return Bound{Value: bits.Uint64(), Fit: fit}, nil
	}
	return Bound{}, errRange
}
