package rowlatch_test

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
)

func ExampleExistsError() {
	pool, done := testdb.ExampleDB(`CREATE TABLE users (id INTEGER PRIMARY KEY, email TEXT, phone TEXT UNIQUE)`,
		`CREATE UNIQUE INDEX users_email ON users (lower(email))`, `INSERT INTO users VALUES (1, 'ann@example.com', '555-0100')`)
	defer done()
	ctx, db := context.Background(), pool.DB
	users, email, phone := rowlatch.Table{Name: "users"}, "Ann@example.com", "555-0101"

	err := users.Insert(ctx, db, rowlatch.Set("email", email), rowlatch.Set("phone", phone))
	if e, ok := errors.AsType[*rowlatch.ExistsError](err); ok && slices.Equal(e.Columns, []string{"email"}) {
		fmt.Println("That email address is taken.")
	}

	fmt.Println(err)
	// Output:
	// That email address is taken.
	// rowlatch: users: a row with the same unique key already exists: email (index users_email)
}
