package rowlatch_test

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

func TestNamesStayNames(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		schema := db.Schema(t)
		for _, name := range []string{"order", "Group", "a.b", `say "hi"`, "back`tick", "it's", "what?", "$1", "库存", `x\`, "--", "%s"} {
			table := rowlatch.Table{Schema: schema, Name: name, Key: []string{name}, Version: name + "v"}
			_, err := db.SQL.ExecContext(t.Context(), fmt.Sprintf(`CREATE TABLE %s.%s (%[2]s BIGINT PRIMARY KEY, %s BIGINT, %s BIGINT)`,
				db.Quote(schema), db.Quote(name), db.Quote(name+"n"), db.Quote(name+"v")))
			must(t, err)
			var n int64
			must(t, table.Insert(t.Context(), db.DB, rowlatch.Set(name, 1), rowlatch.Set(name+"n", 5), rowlatch.Set(name+"v", 1)))
			must(t, table.Update(t.Context(), db.DB, 1, rowlatch.Add(name+"n", 2), rowlatch.Returning(name+"n", &n)))
			wantIs(t, table.Delete(t.Context(), db.DB, 1, rowlatch.Less(name+"n", 7)), rowlatch.ErrCondition)
			must(t, table.Delete(t.Context(), db.DB, 1, rowlatch.Equal(name+"v", 2)))
			if n != 7 {
				t.Errorf("%s: got %d", name, n)
			}
		}
	})
}

func TestMisspeltNamesAreNamed(t *testing.T) {
	withAccounts(t, func(t *testing.T, db *testdb.Target) {
		for _, c := range []rowlatch.Clause{
			rowlatch.Set("nope", 1), rowlatch.Add("nope", 1), rowlatch.AtLeast("nope", 1), rowlatch.NotNull("nope"),
			rowlatch.In[int]("nope"), rowlatch.Set("balance", rowlatch.Col("nope")), rowlatch.Returning("nope", new(string)),
			rowlatch.Scope(rowlatch.NotEqual("nope", 1)), rowlatch.Less("nope", rowlatch.Now()),
		} {
			wantPlainError(t, accounts.Update(t.Context(), db.DB, 1, c), "nope")
		}
		for _, table := range []rowlatch.Table{{Name: "nope"}, {Name: "accounts", Version: "nope"}, {Name: "accounts", Key: []string{"nope"}}} {
			wantPlainError(t, table.Update(t.Context(), db.DB, 1, rowlatch.Add("balance", 1)), "nope")
		}
		wantColumn(t, db, "version", 1, 1)
	})
}

func TestKeyTypes(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		bytes := "{blob}"
		if db.Dialect == rowlatch.MySQL {
			bytes = "VARBINARY(16)"
		}
		type sku string
		at := time.Date(2030, 1, 2, 3, 4, 5, 6000, time.UTC)
		for i, c := range []struct {
			column     string
			key, other any
		}{
			{"{uuid}", uuid.New(), uuid.New()}, {bytes, []byte{0, 0xff}, []byte{0, 0xfe}}, {"VARCHAR(20)", sku("a'b"), "a"},
			{"{timestamp}", at, at.Add(time.Microsecond)}, {"BIGINT", 0, new(uint8(1))},
		} {
			table := rowlatch.Table{Name: fmt.Sprint("t", i), Key: []string{"tenant", "id"}, Version: "version"}
			db.Exec(t, `CREATE TABLE `+table.Name+` (tenant BIGINT, id `+c.column+`, version BIGINT, PRIMARY KEY (tenant, id))`)
			must(t, table.Insert(t.Context(), db.DB, rowlatch.Set("tenant", 1), rowlatch.Set("id", c.key), rowlatch.Set("version", 1)))
			must(t, table.Update(t.Context(), db.DB, rowlatch.Key{1, c.key}))
			wantIs(t, table.Update(t.Context(), db.DB, rowlatch.Key{1, c.other}), rowlatch.ErrNotFound)
			wantIs(t, table.Update(t.Context(), db.DB, rowlatch.Key{2, c.key}), rowlatch.ErrNotFound)
			table.Key = table.Key[1:]
			must(t, table.Delete(t.Context(), db.DB, c.key, rowlatch.Equal("version", 2)))
		}
	})
}

func TestBadInputIsRefusedBeforeAnySQL(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.Target) {
		h, calls := counted(db.DB)
		ctx, one := t.Context(), rowlatch.Add("balance", 1)
		update := func(clauses ...rowlatch.Clause) error { return accounts.Update(ctx, h, 1, clauses...) }
		table := func(table rowlatch.Table) error { return table.Update(ctx, h, 1, one) }
		all := func(clauses ...rowlatch.Clause) error { _, err := accounts.UpdateAll(ctx, h, clauses...); return err }
		type badCase struct {
			err  error
			want string
		}
		cases := []badCase{
			{table(rowlatch.Table{}), "Table.Name is empty"},
			{table(rowlatch.Table{Name: "a\x00b"}), "NUL"},
			{table(rowlatch.Table{Name: "a", Key: []string{""}}), "Table.Key"},
			{table(rowlatch.Table{Name: "a", Version: "id"}), "column id stands twice"},
			{table(rowlatch.Table{Name: "a", Version: "v", Token: "v"}), "both Table.Version and Table.Token"},
			{table(rowlatch.Table{Name: "a", Scope: []rowlatch.Clause{one}}), "Table.Scope: Add is not"},
			{rowlatch.Table{Name: "a", Key: []string{"x", "y", "z"}}.Delete(ctx, h, rowlatch.Key{1, 2}), "2 values, and Table.Key has 3"},
			{accounts.Delete(ctx, h, nil), "key id is nil"},
			{accounts.Delete(ctx, h, (*int64)(nil)), "key id is nil"},
			{accounts.Delete(ctx, h, sql.NullInt64{}), "key id is nil"},
			{accounts.Delete(ctx, h, ""), "key id is empty"},
			{accounts.Delete(ctx, h, []byte{}), "key id is empty"},
			{accounts.Delete(ctx, h, rowlatch.Key{}), "0 values"},
			{accounts.Delete(ctx, h, []int{1, 2}), "not one value"},
			{accounts.Delete(ctx, h, rowlatch.Col("id")), "not one value"},
			{accounts.Delete(ctx, h, 1, one), "Add does not apply to Delete"},
			{accounts.Delete(ctx, nil, 1), "the DB is nil"},
			{accounts.Delete(ctx, &rowlatch.DB{}, 1), "the DB is nil or zero"},
			{update(rowlatch.Clause{}), "zero value"},
			{update(rowlatch.Set("", 1)), "Set: a name is empty"},
			{update(one, one), "balance is changed twice"},
			{update(rowlatch.Set("version", 1)), "sets the version column itself"},
			{update(rowlatch.Set("id", 2)), "key column id cannot be changed"},
			{update(rowlatch.Add("balance", nil)), "cannot add nil"},
			{update(rowlatch.Less("balance", nil)), `Less("balance"): cannot compare with nil`},
			{update(rowlatch.In("id", []int{1, 2})), "spread it"},
			{update(rowlatch.In("id", make([]int, 40000)...)), "the limit is 32000"},
			{update(rowlatch.Any()), "Any: no condition"},
			{update(rowlatch.Scope(one)), "Add is not a plain condition"},
			{update(rowlatch.Limit(1)), "Limit does not apply to Update"},
			{update(rowlatch.Returning[int]("id", nil)), "destination is nil"},
			{update(rowlatch.Set("seen", rowlatch.Now().Plus(5))), "only a time.Duration"},
			{unversioned.Update(ctx, h, 1), "nothing to change"},
			{unversioned.Insert(ctx, h), "needs a Set"},
			{accounts.Insert(ctx, h, rowlatch.Set("id", rowlatch.Col("x"))), "Col does not apply"},
			{accounts.Insert(ctx, h, rowlatch.IsNull("x")), "IsNull does not apply to Insert"},
			{all(one), "needs a condition"},
			{all(one, rowlatch.NotNull("id"), rowlatch.Limit(0)), "0 is not positive"},
			{rowlatch.InTx(ctx, h, nil), "nil function"},
			{rowlatch.InTx(ctx, h, func(context.Context, *rowlatch.DB) error { return nil }, rowlatch.Attempts(0)), "Attempts(0)"},
			{rowlatch.InTx(ctx, h, func(context.Context, *rowlatch.DB) error { return nil }, rowlatch.Isolation(sql.LevelSnapshot)), "Snapshot"},
		}
		if db.Dialect != rowlatch.SQLite {
			cases = append(cases, badCase{update(rowlatch.Set(strings.Repeat("x", 65), 1)), "longer than"})
		}
		for _, c := range cases {
			wantPlainError(t, c.err, c.want)
		}
		if calls.Load() != 0 {
			t.Errorf("%d statements were sent", calls.Load())
		}
	})
}

func TestErrorsEscapeUsersText(t *testing.T) {
	row := rowlatch.RowID{Table: "t", Columns: []string{"a\x1b"}, Values: []any{"\x1b[2J" + strings.Repeat("x", 999)}}
	if got := row.String(); strings.ContainsRune(got, 0x1b) || len(got) > 120 {
		t.Errorf("got %q", got)
	}
}
