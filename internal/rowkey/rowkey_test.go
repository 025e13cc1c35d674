package rowkey_test

import (
	"math"
	"net/url"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"
	"pgregory.net/rapid"

	"github.com/rowlatch/rowlatch/internal/rowkey"
)

type orderID int32

func (orderID) String() string { return "an order" }

// Histories are filed under these texts, so none may ever change.
func TestTextGolden(t *testing.T) {
	const id = "0190a1b2-c3d4-7e5f-8a6b-7c8d9e0f1a2b"
	at := time.Date(2026, 1, 2, 3, 4, 5, 600_000_000, time.UTC)
	for want, keys := range map[string][][]any{
		"42":                     {{42}, {int64(42)}, {uint8(42)}, {orderID(42)}, {new(42)}, {"42"}, {[]byte("42")}, {42.0}},
		"18446744073709551615":   {{uint64(math.MaxUint64)}, {[]byte("18446744073709551615")}},
		id:                       {{id}, {uuid.MustParse(id)}, {[16]byte(uuid.MustParse(id))}, {[]byte(id)}},
		"2026-01-02T03:04:05.6Z": {{at}, {at.In(time.FixedZone("", 3600))}},
		"1,0":                    {{true, false}, {1, 0}},
		"acme,-7":                {{"acme", -7}},
		"acme%2C-7":              {{"acme,-7"}},
		"锁 100%25%0A":            {{"锁 100%\n"}},
		"%00%FFa":                {{[]byte{0, 0xff, 'a'}}},
	} {
		for _, key := range keys {
			if got := rowkey.Text(key); got != want {
				t.Errorf("Text(%#v) = %q, want %q", key, got, want)
			}
		}
	}
}

func TestTextIsStorableAndReversible(t *testing.T) {
	parts := rapid.SliceOfN(rapid.SliceOf(rapid.Byte()), 1, 4)
	for seed := range 500 {
		var key []any
		for _, part := range parts.Example(seed) {
			key = append(key, part)
		}
		text := rowkey.Text(key)
		back := strings.Split(text, ",")
		if !utf8.ValidString(text) || strings.Contains(text, "\x00") || len(back) != len(key) {
			t.Fatalf("Text(%q) = %q", key, text)
		}
		for i, part := range back {
			if got, err := url.PathUnescape(part); err != nil || got != rowkey.Part(key[i]) {
				t.Fatalf("part %d of %q reads back as %q, %v", i, key, got, err)
			}
		}
	}
}
