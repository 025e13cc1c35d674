package layout_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
)

// eachShippedFile calls fn for the Go files that users build: no tests, examples or other modules.
func eachShippedFile(t *testing.T, fn func(name string, file *ast.File)) {
	t.Helper()
	t.Chdir("../../..")
	err := fs.WalkDir(os.DirFS("."), ".", func(name string, entry fs.DirEntry, err error) error {
		if _, noModule := os.Stat(name + "/go.mod"); name != "." && noModule == nil || name == "examples" || name == "internal/testkit" {
			return fs.SkipDir
		}
		if err != nil || entry.IsDir() || path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.SkipObjectResolution)
		if err == nil {
			fn(name, file)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestProductImportsNoTestkit(t *testing.T) {
	eachShippedFile(t, func(name string, file *ast.File) {
		for _, spec := range file.Imports {
			if strings.Contains(spec.Path.Value, "/internal/testkit") {
				t.Errorf("%s imports %s", name, spec.Path.Value)
			}
		}
	})
}

// Every mention of a dialect by name counts, and so does every choice among them.
func TestFewPlacesAskForTheDialect(t *testing.T) {
	const most = 50
	var places []string
	eachShippedFile(t, func(name string, file *ast.File) {
		for n := range ast.Preorder(file) {
			selector, ok := n.(*ast.SelectorExpr)
			if ok && path.Dir(name) != "internal/dialect" && slices.Contains([]string{"Postgres", "MySQL", "SQLite", "Pick"}, selector.Sel.Name) {
				places = append(places, name)
			}
		}
	})
	t.Logf("%d places", len(places))
	if len(places) == 0 || len(places) > most {
		t.Errorf("%d places outside internal/dialect ask for the dialect, and the limit is %d. Ask what the server can do instead: %v", len(places), most, places)
	}
}
