package fencedwrite

import (
	"context"
	"fmt"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/conn"
	"github.com/rowlatch/rowlatch/internal/errs"
	"github.com/rowlatch/rowlatch/internal/stmt"
	"github.com/rowlatch/rowlatch/internal/write"
)

// Token requires the row's token to be at most token, and stores token in the
// same statement. The holder of a token may write any number of times.
// token must be positive, and the table must have a Token column.
func Token(token int64) rowlatch.Clause { return stamp("fencedwrite.Token", stmt.AtMost, token) }

// Once requires the row's token to be less than token, and stores token in the
// same statement, so a token writes to a row once. It cannot follow [Claim],
// which uses the token up.
func Once(token int64) rowlatch.Clause { return stamp("fencedwrite.Once", stmt.Less, token) }

func stamp(name string, op stmt.Op, token int64) rowlatch.Clause {
	s := stmt.Spec{
		Name: name, Kind: stmt.KindStamp, Role: stmt.RoleToken, Rank: errs.Token, Op: op, Value: token,
		Refuse: func(r stmt.Refusal) error {
			found, _ := r.Found.(int64)
			return &StaleTokenError{Row: rowlatch.RowID(r.Row), Token: token, Found: found}
		},
	}
	if token < 1 {
		s.Err = fmt.Errorf("token %d is not positive", token)
	}
	return rowlatch.Clause(stmt.Make(s))
}

// Claim stores token in the row, so that no earlier holder can write to it any
// more and what the caller reads next stays true. It is [rowlatch.Table.Update]
// with [Token] and no other change: it adds 1 to the version, if the table has
// one, and is safe to repeat.
//
// clauses may be guards, a [rowlatch.Scope], and [rowlatch.Returning] to claim
// and read in one call.
func Claim(ctx context.Context, db *rowlatch.DB, table rowlatch.Table, key any, token int64, clauses ...rowlatch.Clause) error {
	h := (*conn.Handle)(db)
	p := write.Plan(h, table, "fencedwrite.Claim", stmt.Tests|stmt.KindReturning, clauses)
	return write.Update(p.With(stmt.Open(stamp("fencedwrite.Claim", stmt.AtMost, token))), key).Do(ctx, h, "fencedwrite.claim")
}
