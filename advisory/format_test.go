package advisory

import (
	"slices"
	"strings"
	"testing"
	"time"
)

// Processes of different versions exclude each other only while these stay the same.
func TestKeysAreStable(t *testing.T) {
	scope := scopeOf("shop")
	for _, c := range []struct {
		key        Key
		text, turn string
	}{
		{hashPostgres("job"), "6812988570718632683", "1919608790,754915667"},
		{hashMySQL("job"), "rowlatch:8d9001d32c6a:5e8c9902207afaeb7120430c585a445f", "rowlatch:8d9001d32c6a:5e8c9902207afaeb7120430c585a445f:turn"},
		{hashPostgres("order-close:03"), "-259016460782176832", "1919933618,426336042"},
		{hashMySQL("order-close:03"), "rowlatch:8d9001d32c6a:fc67c9e6b81975c09193e5147ad67165", "rowlatch:8d9001d32c6a:fc67c9e6b81975c09193e5147ad67165:turn"},
		{hashPostgres("锁:库存"), "-7071876332638869618", "1919658354,-152939592"},
		{hashMySQL("锁:库存"), "rowlatch:8d9001d32c6a:9ddba5f1a191678ec14da797d0c2113f", "rowlatch:8d9001d32c6a:9ddba5f1a191678ec14da797d0c2113f:turn"},
		{PairKey(-1, 2), "-1,2", "1919288591,-1555400923"},
		{NamedKey("job"), "job", "rowlatch:5e8c9902207afaeb7120430c585a445f:turn"},
	} {
		if text, turn := c.key.text(scope), c.key.turnstile().text(scope); text != c.text || turn != c.turn {
			t.Errorf("got %s and %s, want %s and %s", text, turn, c.text, c.turn)
		}
	}
}

func TestNoticesIsStable(t *testing.T) {
	notices := []notice{
		{name: "*/ 'é'", key: PairKey(1, 2), since: time.UnixMilli(2000), waiting: true, shared: true},
		{name: strings.Repeat("no room", 20), key: Int64Key(8), since: time.UnixMilli(1500)},
		{name: "job", key: Int64Key(7), since: time.UnixMilli(1000)},
	}
	const want = "/* rowlatch H,1000,job,7 w,2000,%2A%2F+%27%C3%A9%27,1%2C2 */"
	if got := formatNotices(notices, len(want), func(n notice) string { return n.key.text("") }); got != want {
		t.Errorf("got %s", got)
	}
	all := []published{{"job", "7", time.UnixMilli(1000), false, false}, {"*/ 'é'", "1,2", time.UnixMilli(2000), true, true}}
	for n := range len(want) + 1 { // the server may cut it anywhere
		got := parseNotices(want[:n])
		if !slices.Equal(got, all[:len(got)]) || n == len(want) && len(got) != 2 {
			t.Errorf("%q reads as %v", want[:n], got)
		}
	}
}
