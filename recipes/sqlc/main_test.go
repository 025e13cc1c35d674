package sqlc_test

import (
	"os"
	"strings"
	"testing"

	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/recipes/internal/recipe"
)

func TestMain(m *testing.M) { testdb.Main(m) }

// create runs the schema from which sqlc generated a package.
func create(t *testing.T, db *testdb.Target, file string) {
	text, err := os.ReadFile(file)
	recipe.Check(t, err)
	for statement := range strings.SplitSeq(strings.TrimSuffix(strings.TrimSpace(string(text)), ";"), ";") {
		db.Exec(t, statement)
	}
}
