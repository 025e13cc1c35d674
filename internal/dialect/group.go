package dialect

import "regexp"

// readGroup notes what MySQL Group Replication means for a session.
func (s *Server) readGroup(vars map[string]string) {
	mode, installed := vars["group_replication_single_primary_mode"]
	s.Volatile = installed
	if !installed || vars["group_replication_group_name"] == "" {
		return
	}
	if mode == "OFF" {
		s.MultiPrimary, s.SavepointsHideAborts, s.UnorderedDDL = true, true, true
	}
	s.GroupConsistency = vars["group_replication_consistency"]

	// The group certifies only the rows that a transaction writes, and a lease's guard only reads its row.
	s.refuse(mode == "ON" && s.GroupConsistency == "EVENTUAL", forAll,
		"group_replication_consistency is EVENTUAL, so a new primary would decide by old rows, and let a replaced holder write",
		"group_replication_consistency=BEFORE_ON_PRIMARY_FAILOVER")
	s.refuse(vars["sql_log_bin"] == "OFF", forAll,
		"sql_log_bin is off in this session, so its writes would reach no other member of the group", "sql_log_bin=1")
}

var firstNumber = regexp.MustCompile(`\d+`)

// meaning returns the error number that MySQL usually gives for what has happened.
//
// A member of a group applies the others' writes by rolling back the local transactions in their way. One that finds
// out as a statement or the transaction commits, or at a savepoint, gets InnoDB's error inside a general one.
// InnoDB does that to no transaction that is prepared, and only those are sent to the group, so nothing is stored.
func meaning(number int, message string) int {
	const (
		fromEngine, duringCommit, duringRollback, deadlock = 1030, 1180, 1181, 1213
		// The server knows a savepoint that InnoDB does not only if InnoDB has rolled back by itself.
		engineDeadlock, engineLacksSavepoint = "149", "153"
	)
	if number != fromEngine && number != duringCommit && number != duringRollback {
		return number
	}
	// The engine's number comes first in every language.
	if inner := firstNumber.FindString(message); inner == engineDeadlock || inner == engineLacksSavepoint {
		return deadlock
	}
	return number
}

// What a member's errors mean.
var (
	// NoSavepoint: the server has no savepoint of that name, as after a commit.
	NoSavepoint = Codes{mysql: []int{1305}}
	// Unreplicable: a group does not take a write to this table, or at this isolation level.
	Unreplicable = Codes{mysql: []int{3098}}
)
