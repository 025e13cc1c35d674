package shape

import (
	"bytes"
	"database/sql/driver"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/rowlatch/rowlatch/internal/errs"
)

// Use is what a value is to its column.
type Use uint8

// The uses.
const (
	Store   Use = iota
	Compare     // it need not fit the column
	Add         // it is added to a sum that is stored in the column
	Term        // it is added to the column's value, in a sum that is compared
)

// Fit says how close a stored value is to the one that was bound.
type Fit uint8

// The fits.
const (
	Unsure  Fit = iota // the server may round it, or refuse it
	Respelt            // it is equal, and may read back in another spelling
	Exact
)

// Bound is a value in the form in which it is sent for one column.
type Bound struct {
	Value any
	// Cast is the SQL that stands for it, with {v} for the placeholder. It is empty for a bare one.
	Cast string
	Fit  Fit
	// Side is 1 or -1 if the server has no way to take the value, which is just above or below Value.
	Side int
	// Also is another form in which the column may hold the value, if it has one.
	Also any
	// Floor is set if all that is stored at or below Value reads as this value.
	Floor bool
}

// Bind returns what to send for v. It fails with a [Misfit] if v means nothing to the
// column, or is to be stored and the column cannot hold it. c may be nil, for a column
// of which nothing is known.
func (c *Column) Bind(v any, use Use) (Bound, error) {
	plain, err := reduce(v)
	switch {
	case err != nil || c == nil:
		return Bound{Value: v}, err
	case plain == nil && c.Nullable:
		return Bound{Fit: Exact}, nil
	case plain == nil:
		return Bound{}, nil
	}
	if own, ok := c.encoded(v); ok {
		return own, nil
	}
	b, err := c.bind(plain, use)
	switch {
	case errors.Is(err, errForeign):
		return Bound{Value: v}, nil
	case err != nil:
		return b, c.misfit(plain, use, err)
	}
	return b, nil
}

// encoded returns v as its own methods make it for the column, if it has such methods and no Value.
func (c *Column) encoded(v any) (Bound, bool) {
	if _, valuer := v.(driver.Valuer); valuer || c.Class != JSON && c.Class != Text && c.Class != Other {
		return Bound{}, false
	}
	r := reflect.Indirect(reflect.ValueOf(v))
	if _, marshals := v.(json.Marshaler); (c.Class == JSON || c.Document) && marshals && r.Kind() != reflect.Slice {
		document, err := json.Marshal(v)
		return Bound{Value: string(document)}, err == nil
	}
	// pgx makes text with these.
	_, named := v.(fmt.Stringer)
	named = named && c.Class == Text && (r.CanInt() || r.CanUint()) && r.Type() != reflect.TypeFor[time.Duration]()
	return Bound{Value: v}, c.Dialect.TypedArgs && c.Class != JSON && (named || reflect.ValueOf(v).MethodByName("TextValue").IsValid())
}

// AsStored returns what equals the value that the column keeps for v, if the server rounds that in its own way. c may be nil.
func (c *Column) AsStored(v any) (Bound, bool) {
	b, err := c.Bind(v, Store)
	if c == nil || err != nil || b.Fit != Unsure || c.Dialect.Untyped {
		return b, false
	}
	switch timed := c.Temporal() && c.Scale != Unscaled; {
	case c.Class == Date:
		b.Cast = "CAST({v} AS DATE)"
	case c.Class == Decimal && c.Size > 0:
		b.Cast = fmt.Sprintf("CAST({v} AS DECIMAL(%d,%d))", c.Size, c.Scale)
	case timed && c.Class == Instant && c.Dialect.TypedArgs:
		b.Cast = fmt.Sprintf("{v}::timestamptz(%d)", c.Scale)
	case timed && c.Dialect.TypedArgs:
		b.Cast = fmt.Sprintf("{v}::timestamp(%d)", c.Scale)
	case timed:
		b.Cast = fmt.Sprintf("CAST({v} AS DATETIME(%d))", c.Scale)
	}
	return b, b.Cast != ""
}

// errForeign says that a value is left to the driver and the server, as it is.
var errForeign = errors.New("foreign")

func (c *Column) misfit(v any, use Use, err error) error {
	shown := errs.Show(v)
	switch v.(type) {
	case string, []byte: // which may be a secret
		if !c.Numeric() && !c.Temporal() && c.Class != Enum || use == Compare {
			shown = "the value"
		}
	}
	verb := [...]string{Store: "hold", Compare: "be compared with", Add: "add", Term: "add"}[use]
	return Misfit{fmt.Errorf("column %s, of type %s, cannot %s %s: %w", errs.ShowName(c.Name), errs.ShowName(c.Type), verb, shown, err)}
}

func (c *Column) bind(v any, use Use) (Bound, error) {
	if use >= Add && !c.Addable() {
		return Bound{}, errors.New("it does not hold numbers")
	}
	switch c.Class {
	case Integer, Decimal, Float:
		return c.bindNumber(v, use)
	case Bool:
		return bindBool(v)
	case Bits:
		return c.bindBits(v, use)
	case Text:
		return c.bindText(v, use)
	case Enum:
		return c.bindEnum(v, use)
	case Binary:
		return c.bindBinary(v, use)
	case UUID:
		return bindUUID(v)
	case JSON:
		return c.bindJSON(v, use)
	case Date, Timestamp, Instant:
		return c.bindTime(v, use)
	case Span:
		return c.bindSpan(v, use)
	case Dynamic:
		return bindDynamic(v), nil
	}
	return c.bindOther(v)
}

// Addable reports whether the server may be able to add a number to the column.
func (c *Column) Addable() bool {
	return c.Numeric() || c.Class == Dynamic || c.Dialect.TypedArgs && (c.Class == Other || c.Class == Span) ||
		c.Class == Bits && !c.Dialect.TypedArgs
}

// octets is an array of bytes, such as a UUID, that has no Value method.
type octets []byte

// Shown renders o for a message.
func (o octets) Shown() errs.Shown { return errs.Shown(errs.Show([]byte(o))) }

// reduce follows pointers, named types and Value methods to nil, int64, uint64, float32,
// float64, bool, string, []byte, octets, time.Time or time.Duration. It leaves any other value as it is.
func reduce(v any) (any, error) {
	switch v := v.(type) {
	case int:
		return int64(v), nil
	case []byte:
		if v == nil {
			return nil, nil
		}
	}
	switch v.(type) {
	case nil, int64, uint64, float32, float64, bool, string, []byte, octets, time.Time, time.Duration:
		return v, nil
	}
	r := reflect.ValueOf(v)
	if valuer, ok := v.(driver.Valuer); ok {
		if r.Kind() == reflect.Pointer && r.IsNil() && r.Type().Elem().Implements(reflect.TypeFor[driver.Valuer]()) {
			return nil, nil
		}
		value, err := valuer.Value()
		if _, again := value.(driver.Valuer); err != nil || again {
			return value, err
		}
		return reduce(value)
	}
	switch k := r.Kind(); {
	case (k == reflect.Pointer || k == reflect.Slice || k == reflect.Map) && r.IsNil():
		return nil, nil
	case k == reflect.Pointer:
		if value, err := reduce(r.Elem().Interface()); err != nil || !foreign(value) {
			return value, err
		}
	case r.CanInt():
		return r.Int(), nil
	case r.CanUint():
		return r.Uint(), nil
	case k == reflect.Float32:
		return float32(r.Float()), nil
	case k == reflect.Float64:
		return r.Float(), nil
	case k == reflect.Bool:
		return r.Bool(), nil
	case k == reflect.String:
		return r.String(), nil
	case r.Type().PkgPath() == "net": // addresses, which pgx knows
	case k == reflect.Slice && r.Type().Elem().Kind() == reflect.Uint8:
		return r.Bytes(), nil
	case k == reflect.Array && r.Type().Elem() == reflect.TypeFor[byte]():
		o := make(octets, r.Len())
		reflect.Copy(reflect.ValueOf([]byte(o)), r)
		return o, nil
	case k == reflect.Struct && r.CanConvert(reflect.TypeFor[time.Time]()):
		return r.Convert(reflect.TypeFor[time.Time]()).Interface(), nil
	}
	return v, nil
}

// foreign reports whether [reduce] has left v as it was.
func foreign(v any) bool {
	switch v.(type) {
	case nil, int64, uint64, float32, float64, bool, string, []byte, octets, time.Time, time.Duration:
		return false
	}
	return true
}

// bindOther sends text, which the server reads as the column's type. In its exec mode,
// pgx would send the bytes of a Value method as bytea.
func (c *Column) bindOther(v any) (Bound, error) {
	switch v := v.(type) {
	case []byte:
		if !c.Dialect.TypedArgs {
			return Bound{Value: v}, nil
		} else if c.Class == Array && !bytes.HasPrefix(v, []byte("{")) { // small numbers
			return Bound{}, errForeign
		}
	case octets:
		return Bound{Value: []byte(v)}, nil
	}
	text, ok := c.spell(v)
	if !ok {
		return Bound{}, errForeign
	}
	return Bound{Value: text}, nil
}

func bindDynamic(v any) Bound {
	switch x := v.(type) {
	case octets:
		return Bound{Value: []byte(x), Fit: Exact}
	case []byte, bool, int64:
		return Bound{Value: v, Fit: Exact}
	case time.Time:
		return Bound{Value: x.Round(0)} // the driver would store the monotonic reading
	case string:
		if _, numeric := parseNumber(x); !numeric { // or else the column's affinity may make a number of it
			return Bound{Value: v, Fit: Exact}
		}
	}
	return Bound{Value: v}
}
