package schema

import (
	"encoding/json"
	"slices"
)

// ShardedBy has, for each of rowlatch's tables, the column by which a Vitess keyspace must shard it.
var ShardedBy = map[string]string{
	VersionTable: "version_id", HistoryTable: "row_key", IdempotencyTable: "scope", LimitsTable: "limit_key",
	LeasesTable: "name", LeaseWaitersTable: "name", LeaseGuardsTable: "name", TicksTable: "name",
}

// FollowsRows lists the tables whose rows commit with a user's, and so need the user's kind of vindex.
var FollowsRows = []string{HistoryTable, IdempotencyTable}

// AnyBytes is the kind of vindex for the other tables.
const AnyBytes = "xxhash"

// VSchema returns the VSchema of a sharded keyspace that has only rowlatch's tables. vindex is the kind for [FollowsRows].
func VSchema(vindex string) string {
	type columnVindex struct {
		Column string `json:"column"`
		Name   string `json:"name"`
	}
	type table struct {
		ColumnVindexes []columnVindex `json:"column_vindexes"`
	}
	v := struct {
		Sharded  bool                         `json:"sharded"`
		Vindexes map[string]map[string]string `json:"vindexes"`
		Tables   map[string]table             `json:"tables"`
	}{true, map[string]map[string]string{}, map[string]table{}}
	for name, column := range ShardedBy {
		kind := AnyBytes
		if slices.Contains(FollowsRows, name) {
			kind = vindex
		}
		v.Vindexes[kind], v.Tables[name] = map[string]string{"type": kind}, table{[]columnVindex{{column, kind}}}
	}
	text, _ := json.MarshalIndent(v, "", "  ") // which cannot fail on strings
	return string(text) + "\n"
}
