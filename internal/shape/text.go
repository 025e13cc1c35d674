package shape

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// spell returns a value that [reduce] gave as text. Left a number, it would make MySQL
// compare a column of text by the digits that each value starts with.
func (c *Column) spell(v any) (string, bool) {
	if b, ok := v.(bool); ok && c.Dialect.TypedArgs {
		return strconv.FormatBool(b), true
	}
	return numeralOf(v)
}

const uuidBytes, uuidDigits, uuidText = 16, 32, 36

func (c *Column) bindText(v any, use Use) (Bound, error) {
	switch x := v.(type) {
	case []byte, octets, time.Time:
		if c.Dialect.Untyped { // SQLite keeps these apart from text
			return bindDynamic(v), nil
		}
		if o, ok := x.(octets); ok {
			v = c.spellOctets(o)
		}
	}
	text, ok := c.spell(v)
	if !ok {
		return Bound{}, errForeign
	}
	if _, ok := v.(string); !ok {
		v = text
	}
	if c.Size == uuidDigits && len(text) == uuidText { // there is no room for a UUID's dashes
		if id, ok := parseUUID(text); ok {
			return Bound{Value: hex.EncodeToString(id), Fit: Respelt}, nil
		}
	}
	long := c.Size > 0 && len(text) > c.Size
	switch {
	case use != Store:
	case long && utf8.RuneCountInString(text) > c.Size:
		return Bound{}, fmt.Errorf("it has %d characters, and the limit is %d", utf8.RuneCountInString(text), c.Size)
	case long && !ascii(text), c.Narrow && !ascii(text), !utf8.ValidString(text), c.Document:
	case c.Padded:
		// PostgreSQL gives back the padding, and MySQL takes away any.
		if strings.HasSuffix(text, " ") || c.Dialect.TypedArgs && utf8.RuneCountInString(text) != c.Size {
			return Bound{Value: v, Fit: Respelt}, nil
		}
		fallthrough
	default:
		return Bound{Value: v, Fit: Exact}, nil
	}
	return Bound{Value: v}, nil
}

// spellOctets takes sixteen bytes for a UUID if the column has room for one.
func (c *Column) spellOctets(o octets) string {
	switch {
	case len(o) == uuidBytes && c.Size == uuidDigits:
		return hex.EncodeToString(o)
	case len(o) == uuidBytes && (c.Size == 0 || c.Size >= uuidText):
		return formatUUID(o)
	}
	return string(o)
}

func ascii(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf })
}

// bindEnum sends a label. MySQL takes a number, also as text, for the position of one.
func (c *Column) bindEnum(v any, use Use) (Bound, error) {
	text, ok := c.spell(v)
	switch {
	case !ok:
		return Bound{}, errors.New("it is not text")
	case slices.Contains(c.Labels, text):
		return Bound{Value: text, Fit: Exact}, nil
	case use == Store && (IsNumeral(text) || c.Type == "enum" && ascii(text) &&
		!slices.ContainsFunc(c.Labels, func(label string) bool {
			return !ascii(label) || strings.EqualFold(label, strings.TrimRight(text, " "))
		})):
		return Bound{}, errors.New("it is not among the column's labels")
	}
	return Bound{Value: text}, nil
}

// bindBinary takes the text of a UUID for its bytes, in a column that has no room for the text.
func (c *Column) bindBinary(v any, use Use) (Bound, error) {
	var b []byte
	fit := Exact
	switch x := v.(type) {
	case []byte:
		b = x
	case octets:
		b = x
	default:
		text, ok := c.spell(v)
		if !ok {
			return Bound{}, errForeign
		}
		if id, ok := parseUUID(text); ok && c.Size >= uuidBytes && c.Size < len(text) {
			if c.Dialect.Untyped { // it has room after all, and its driver stores the text
				return Bound{Value: text, Also: id, Fit: Exact}, nil
			}
			bound, err := c.bindBinary(id, use)
			bound.Fit = Respelt
			return bound, err
		}
		if c.Dialect.TypedArgs || c.Dialect.Untyped {
			return Bound{Value: text}, nil // PostgreSQL reads escapes in it
		}
		b = []byte(text)
	}
	switch {
	case c.Dialect.Untyped || c.Size == 0:
	case len(b) > c.Size && use == Store:
		return Bound{}, fmt.Errorf("it has %d bytes, and the limit is %d", len(b), c.Size)
	case len(b) < c.Size && c.Padded:
		b, fit = append(slices.Clip(b), make([]byte, c.Size-len(b))...), Respelt
	}
	return Bound{Value: b, Fit: fit}, nil
}

func bindUUID(v any) (Bound, error) {
	if foreign(v) {
		return Bound{}, errForeign
	}
	text, _ := numeralOf(v)
	id, ok := parseUUID(text)
	switch x := v.(type) {
	case octets:
		id, ok = x, len(x) == uuidBytes
	case []byte:
		if len(x) == uuidBytes {
			id, ok = x, true
		}
	}
	if !ok {
		return Bound{}, errors.New("it is not a UUID")
	}
	b := Bound{Value: formatUUID(id), Fit: Exact}
	if text != "" && text != b.Value {
		b.Fit = Respelt
	}
	return b, nil
}

func parseUUID(text string) ([]byte, bool) {
	if len(text) < uuidDigits || len(text) > 2*uuidDigits {
		return nil, false
	}
	id, err := hex.DecodeString(strings.ReplaceAll(strings.Trim(text, "{}"), "-", ""))
	return id, err == nil && len(id) == uuidBytes
}

func formatUUID(id []byte) string {
	return fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:])
}

// bindJSON takes text and bytes for a document, and makes one of any other value.
func (c *Column) bindJSON(v any, use Use) (Bound, error) {
	switch x := v.(type) {
	case string:
	case []byte:
		v = string(x)
	default:
		document, err := json.Marshal(v)
		if err != nil {
			return Bound{}, err
		}
		v = string(document)
	}
	if use == Compare && !c.Dialect.TypedArgs && json.Valid([]byte(v.(string))) {
		return Bound{Value: v, Cast: "CAST({v} AS JSON)"}, nil // or else it would be one JSON string
	}
	return Bound{Value: v}, nil
}
