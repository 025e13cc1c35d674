package dialect

import (
	"cmp"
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
