package dialect

import (
	"cmp"
	"regexp"
	"strings"
)

// Vitess speaks MySQL through vtgate, which gives a client no session on any server. It routes each statement
// to shards, and by default commits those one by one. docs/vitess.md says what follows from that.

// IsVitess reports whether a server's version and its comment are vtgate's. An operator can choose the first.
func IsVitess(version, comment string) bool {
	return strings.Contains(version, "Vitess") || strings.HasPrefix(comment, "Version: ") && strings.Contains(comment, "(Git revision")
}

// onVitess also looks at the comment that a SELECT gives. A session that targets one shard has SHOW answered by that shard's MySQL.
func onVitess(vars map[string]string) bool {
	return IsVitess(vars["version"], cmp.Or(vars["selected comment"], vars["version_comment"]))
}

const keyspacePrefix = "keyspace "

// becomeVitess is for a server that [IsVitess].
func (s *Server) becomeVitess(vars map[string]string) {
	s.Product, s.Gateway, s.sharded = "Vitess", true, map[string]bool{}
	if vars["sql_select_limit"] == "0" { // its way to say none
		delete(vars, "sql_select_limit")
	}
	for name, value := range vars {
		if keyspace, ok := strings.CutPrefix(name, keyspacePrefix); ok {
			s.sharded[keyspace] = value == "true"
		}
	}
	s.Keyspace = Keyspace(vars["target"])
	_, known := s.sharded[s.Keyspace]
	s.refuse(!known, forAll, "the session's target is not a keyspace's primaries, so a statement could miss its shard or read a replica", "just the keyspace's name")
	strategy, _, _ := strings.Cut(vars["ddl_strategy"], " ")
	s.refuse(strategy != "" && strategy != "direct", forDDL, "ddl_strategy makes DDL return before it is done", "ddl_strategy='direct'")
}

// Keyspace returns the keyspace whose primaries a session's DATABASE() names, or nothing for any other target.
func Keyspace(target string) string {
	if target = strings.TrimSuffix(target, "@primary"); strings.ContainsAny(target, "@:/[") {
		return ""
	}
	return target
}

// Sharded reports whether a keyspace, or else the session's, is sharded. Nothing is, without [Server.Gateway].
func (s Server) Sharded(keyspace string) bool { return s.sharded[cmp.Or(keyspace, s.Keyspace)] }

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

// vtgate has few error numbers of its own, so these go by its messages. A tablet's code comes before any text of a user's.
var (
	tabletCode  = regexp.MustCompile(`^(?:target: \S+ )?vttablet: rpc error: code = (\w+) `)
	notInSchema = regexp.MustCompile(`^table \S+ not found|^VT09015`)
)

func gatewayText(err error, number int) string {
	if c := CodeOf(err); c.MySQL == 0 || number != 0 && c.MySQL != number {
		return ""
	}
	return field(serverError(err), "Message")
}

// IsCrossShard reports whether vtgate has rolled a transaction back because it reached a second shard.
func IsCrossShard(err error) bool {
	return strings.Contains(gatewayText(err, 1317), "multi-db transaction attempted")
}

// IsUnroutable reports whether vtgate has sent a statement nowhere, because it cannot plan it or its table is not in the VSchema.
func IsUnroutable(err error) bool {
	return strings.HasPrefix(gatewayText(err, 1235), "VT12001") || notInSchema.MatchString(gatewayText(err, 1105))
}

// IsTabletLost reports whether a tablet has given a statement up, or failed within itself, perhaps after the commit.
// Such an error can have the number of an ordinary one.
func IsTabletLost(err error) bool {
	code := tabletCode.FindStringSubmatch(gatewayText(err, 0))
	return code != nil && (code[1] == "Canceled" || code[1] == "Internal") || strings.HasPrefix(gatewayText(err, 1815), "VT")
}

// IsGatewayRollback reports whether vtgate has ended the transaction in which a statement failed. It commits each later one by itself.
func IsGatewayRollback(err error) bool {
	text := gatewayText(err, 0)
	for line := range strings.Lines(text) { // one for each shard
		if code := tabletCode.FindStringSubmatch(line); code != nil && (code[1] == "Aborted" || code[1] == "ResourceExhausted") {
			return true
		}
	}
	return IsCrossShard(err) || strings.HasPrefix(text, "transaction rolled back") || strings.HasPrefix(text, "VT15001")
}

// EndTx returns MySQL's COMMIT or ROLLBACK in a form that means the same under every completion_type.
// A gateway has no such setting, and takes only the verb.
func EndTx(verb string, gateway bool) string {
	if gateway {
		return verb
	}
	return verb + " AND NO CHAIN NO RELEASE"
}

// withoutTablet returns the text of a server's error, less the statement and its values, which a tablet appends.
func withoutTablet(err error) string {
	text := err.Error()
	if !tabletCode.MatchString(gatewayText(err, 0)) {
		return text
	}
	text, _, _ = strings.Cut(text, " (errno "+CodeOf(err).String()+") (sqlstate ")
	return text
}

// TargetSQL gives a session's keyspace, which vtgate knows without asking a shard.
const TargetSQL = "SELECT COALESCE(DATABASE(), '')"

// IsSelect reports whether a user's statement may be a SELECT.
func (d *Dialect) IsSelect(sql string) bool {
	word, _ := d.firstWord(sql)
	return word == "SELECT" || word == "WITH"
}

var anyLock = regexp.MustCompile(`(?i)\bFOR\s+(?:UPDATE|SHARE)\b|\bLOCK\s+IN\s+SHARE\s+MODE\b`)

// MayLock reports whether a user's statement may lock rows by reading them.
func MayLock(sql string) bool { return anyLock.MatchString(sql) }

// SetsConstant reports whether a user's statement is a SET that reads no table.
func (d *Dialect) SetsConstant(sql string) bool {
	word, rest := d.firstWord(sql)
	return word == "SET" && !strings.ContainsAny(rest, "(;")
}
