package gate

import "strconv"

// Keyspaces is how many keyspaces of each kind the tests' Vitess has. A test borrows one, since
// vtgate takes up to a minute to notice a new one.
const Keyspaces = 16

// A Keyspace is one of those.
type Keyspace struct {
	Number  int
	Sharded bool
}

// Name is the database that a client of vtgate asks for.
func (k Keyspace) Name() string {
	if k.Sharded {
		return "rowlatch_sharded" + strconv.Itoa(k.Number)
	}
	return "rowlatch_whole" + strconv.Itoa(k.Number)
}

// Shards lists the names of its shards.
func (k Keyspace) Shards() []string {
	if k.Sharded {
		return []string{"-80", "80-"}
	}
	return []string{"0"}
}

// Database is where the MySQL server beneath Vitess keeps a shard.
func (k Keyspace) Database(shard string) string { return "vt_" + k.Name() + "_" + shard }

// EnvVitessStatus is the variable that has the URL of Vitess's counters.
const EnvVitessStatus = "ROWLATCH_TEST_VITESS_STATUS"
