package advisory

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/errs"
)

// Key is what the server locks. Make one only to share a lock with other
// software: see [Config.Keys]. The zero Key stands for the hash of the name.
type Key struct {
	kind keyKind
	id   int64
	name string
}

type keyKind uint8

// The mappings to these kinds are a stored format: processes of different
// versions exclude each other only while they agree. See docs/advisory.md.
const (
	kindInt64  keyKind = iota + 1 // PostgreSQL: id
	kindPair                      // PostgreSQL: the two halves of id
	kindNamed                     // MySQL: name
	kindScoped                    // MySQL: name, after a prefix for the database
)

// Int64Key is the key of PostgreSQL's pg_advisory_lock(id).
func Int64Key(id int64) Key { return Key{kind: kindInt64, id: id} }

// PairKey is the key of PostgreSQL's pg_advisory_lock(a, b). It never meets an [Int64Key].
func PairKey(a, b int32) Key { return Key{kind: kindPair, id: int64(a)<<32 | int64(b)&0xffffffff} }

// NamedKey is the key of GET_LOCK(name) on MySQL and MariaDB, of at most 64
// characters. It is shared by all databases on the server, and MySQL ignores its case.
func NamedKey(name string) Key { return Key{kind: kindNamed, name: name} }

func checkPostgresKey(k Key) error {
	if k.kind == kindNamed {
		return errs.Unsupported("PostgreSQL has no named keys; use Int64Key or PairKey")
	}
	return nil
}

func checkMySQLKey(k Key) error {
	unfit := func(r rune) bool { return r == 0 || r >= utf8.RuneError }
	switch {
	case k.kind != kindNamed:
		return errs.Unsupported("MySQL has no numbered keys; use NamedKey")
	case k.name == "" || utf8.RuneCountInString(k.name) > 64 || strings.ContainsFunc(k.name, unfit):
		return fmt.Errorf("rowlatch: NamedKey(%s): GET_LOCK takes 1 to 64 characters, and no NUL or emoji", errs.Show(k.name))
	}
	return nil
}

func hashPostgres(name string) Key { return Int64Key(hashInt(name)) }

func hashMySQL(name string) Key { return Key{kind: kindScoped, name: hashHex(name, 16)} }

func hashInt(text string) int64 {
	sum := sha256.Sum256([]byte(text))
	return int64(binary.BigEndian.Uint64(sum[:]))
}

func hashHex(text string, bytes int) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:bytes])
}

// On PostgreSQL a turnstile is a pair key of dialect.ReservedKeys and this many bits of a hash.
const hashBits = 52

// turnstile returns the key that a polling waiter locks to keep newcomers from
// overtaking it for ever. It affects only the order of holders, never exclusion.
func (k Key) turnstile() Key {
	switch k.kind {
	case kindScoped:
		return Key{kind: kindScoped, name: k.name + ":turn"}
	case kindNamed:
		return NamedKey("rowlatch:" + hashHex(k.name, 16) + ":turn")
	default:
		return pgTurnstile(k.text(""))
	}
}

func pgTurnstile(keyText string) Key {
	return Key{kind: kindPair, id: dialect.ReservedKeys<<hashBits | hashInt(keyText)&(1<<hashBits-1)}
}

func (k Key) isTurnstile() bool { return k.kind == kindPair && k.id>>hashBits == dialect.ReservedKeys }

// scopeOf returns the prefix that keeps apart the databases of one MySQL server.
func scopeOf(database string) string { return "rowlatch:" + hashHex(database, 6) + ":" }

// text returns the key as the server's functions take it.
func (k Key) text(scope string) string {
	switch k.kind {
	case kindInt64:
		return strconv.FormatInt(k.id, 10)
	case kindPair:
		return strconv.FormatInt(k.id>>32, 10) + "," + strconv.FormatInt(k.id<<32>>32, 10)
	case kindScoped:
		return scope + k.name
	default:
		return k.name
	}
}
