package dialect

import (
	"regexp"
	"strings"
)

// GatewayTx is what a transaction needs of a [Server.Gateway].
type GatewayTx struct {
	Scatters bool // it may reach several shards
	Leveled  bool // BEGIN is given a level, which vtgate keeps for the session
	// These are the two halves of [Dialect.BoundTx]. vtgate has no limit on idle time, so Brief limits the whole.
	Brief, Impatient bool
}

// Around returns the statement that goes before BEGIN, and the one that undoes it afterwards.
// To read or set one of MySQL's own variables asks some shard, which within the transaction would bring that in.
func (t GatewayTx) Around() (before, after string) {
	var sets, restores []string
	keep := func(name string) {
		sets, restores = append(sets, "@rowlatch_"+name+" = @@"+name), append(restores, name+" = @rowlatch_"+name)
	}
	set := func(name, value string) {
		keep(name)
		sets = append(sets, name+" = "+value)
	}
	if t.Scatters {
		set("transaction_mode", "'multi'")
	} else {
		set("transaction_mode", "'single'")
	}
	if t.Leveled {
		keep("transaction_isolation")
	}
	if t.Brief {
		set("transaction_timeout", "10000")
	}
	if t.Impatient {
		set("innodb_lock_wait_timeout", "1")
	}
	return "SET " + strings.Join(sets, ", "), "SET " + strings.Join(restores, ", ")
}

// EndTx returns MySQL's COMMIT or ROLLBACK in a form that means the same under every completion_type.
// A gateway has no such setting, and takes only the verb.
func EndTx(verb string, gateway bool) string {
	if gateway {
		return verb
	}
	return verb + " AND NO CHAIN NO RELEASE"
}

// TargetSQL gives a session's keyspace, which vtgate knows without asking a shard.
const TargetSQL = "SELECT COALESCE(DATABASE(), '')"

// IsSelect reports whether a user's statement may be a SELECT.
func IsSelect(sql string) bool {
	word, _ := MySQL.firstWord(sql)
	return word == "SELECT" || word == "WITH"
}

var anyLock = regexp.MustCompile(`(?i)\bFOR\s+(?:UPDATE|SHARE)\b|\bLOCK\s+IN\s+SHARE\s+MODE\b`)

// MayLock reports whether a user's statement may lock rows by reading them.
func MayLock(sql string) bool { return anyLock.MatchString(sql) }

// SetsConstant reports whether a user's statement is a SET that reads no table.
func SetsConstant(sql string) bool {
	word, rest := MySQL.firstWord(sql)
	return word == "SET" && !strings.ContainsAny(rest, "(;")
}
