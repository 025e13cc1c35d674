package applytest_test

import (
	"math"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

// The index lets a second row with the key in, since its other column is NULL.
func TestFirstUsesBesideDeletedRowsMakeOneRow(t *testing.T) {
	eachShop(t, func(t *testing.T, s shop) {
		s.exec(t, `CREATE TABLE tallies (serial {autokey}, id BIGINT NOT NULL, deleted BIGINT, n BIGINT NOT NULL, UNIQUE (id, deleted))`)
		tallies := rowlatch.Table{Name: "tallies", Scope: []rowlatch.Clause{rowlatch.IsNull("deleted")}}
		k := s.fresh()
		use := upsert(tallies, k, rowlatch.Add("n", 1))
		winners(t, onThePool.race(t, [2]shop{s, s}, use, use, use), nil)
		s.eachAlone(t, func(t *testing.T, do func(call) error) { must(t, do(use)) })
		s.want(t, tallies, k, "n", "6")
	})
}

// A scan would wait for the row that is held.
func TestAListWithLargeUnsignedKeysLocksOnlyItsRows(t *testing.T) {
	eachShop(t, func(t *testing.T, s shop) {
		s.exec(t, `CREATE TABLE hashes (id BIGINT UNSIGNED PRIMARY KEY, n BIGINT)`, `INSERT INTO hashes VALUES (1, 0), (2, 0), (3, 0), (18446744073709551615, 0)`)
		hashes, one := rowlatch.Table{Name: "hashes"}, rowlatch.Add("n", 1)
		list := apply(hashes.UpdateOp(1, one), hashes.UpdateOp(3, one), hashes.UpdateOp(uint64(math.MaxUint64), one))
		must(t, onThePool.run(t.Context(), s, list)) // which describes the table
		tx := s.hold(t, `UPDATE hashes SET n = 7 WHERE id = 2`)
		must(t, inInTx.run(t.Context(), s, list))
		must(t, tx.Commit())
		same(t, "the counts", s.rows(t, `SELECT n FROM hashes ORDER BY id`), "2, 7, 2, 2")
	}, testdb.Dialects(rowlatch.MySQL))
}
