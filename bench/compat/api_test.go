package compat

import (
	"fmt"
	"go/ast"
	"go/build"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// TestAPI fails if an original exports something that ours lacks, or has with
// another signature, unless it is listed here and in the docs.
func TestAPI(t *testing.T) {
	for _, p := range []struct {
		original, ours string
		differ         []string
	}{
		{"github.com/go-redsync/redsync/v4", "redsync", []string{"New"}},
		{"github.com/bsm/redislock", "redislock", []string{"New", "Obtain", "ObtainMulti"}},
		{"github.com/go-redis/redis_rate/v10", "redis_rate", []string{"NewLimiter"}},
	} {
		original, ours := exports(t, p.original), exports(t, "github.com/rowlatch/rowlatch/compat/"+p.ours)
		var differ []string
		for name, signature := range original {
			if our, ok := ours[name]; !ok || our != signature {
				differ = append(differ, name)
			}
		}
		if slices.Sort(differ); !slices.Equal(differ, p.differ) {
			t.Errorf("%s differs in %v, want %v", p.ours, differ, p.differ)
		}
		for _, name := range p.differ {
			if !strings.Contains(manual(t), p.ours+"."+name+"(") {
				t.Errorf("the docs do not show %s.%s", p.ours, name)
			}
		}
	}
}

// exports maps a package's exported names, methods and fields to their types.
func exports(t *testing.T, path string) map[string]string {
	pkg, err := build.Import(path, ".", 0)
	want(t, err, nil)
	found := map[string]string{}
	add := func(owner, name, signature string) {
		if ast.IsExported(name) && (owner == "" || ast.IsExported(strings.TrimPrefix(owner, "*"))) {
			found[strings.TrimPrefix(owner+"."+name, ".")] = signature
		}
	}
	members := func(owner string, list *ast.FieldList) {
		for _, field := range list.List {
			signature := typeText(field.Type)
			if len(field.Names) == 0 {
				add(owner, strings.TrimPrefix(signature, "*"), signature)
			}
			for _, name := range field.Names {
				add(owner, name.Name, signature)
			}
		}
	}
	for _, name := range pkg.GoFiles {
		file, err := parser.ParseFile(token.NewFileSet(), filepath.Join(pkg.Dir, name), nil, 0)
		want(t, err, nil)
		ast.Inspect(file, func(node ast.Node) bool {
			switch node := node.(type) {
			case *ast.FuncDecl:
				add(strings.Join(fieldTypes(node.Recv), ""), node.Name.Name, typeText(node.Type))
			case *ast.ValueSpec:
				for _, name := range node.Names {
					add("", name.Name, "value")
				}
			case *ast.TypeSpec:
				add("", node.Name.Name, "type")
				switch body := node.Type.(type) {
				case *ast.StructType:
					members(node.Name.Name, body.Fields)
				case *ast.InterfaceType:
					members(node.Name.Name, body.Methods)
				}
			default:
				return true
			}
			return false
		})
	}
	return found
}

// typeText leaves out the names of parameters.
func typeText(e ast.Expr) string {
	if f, ok := e.(*ast.FuncType); ok {
		return fmt.Sprint("func", fieldTypes(f.Params), fieldTypes(f.Results))
	}
	return types.ExprString(e)
}

func fieldTypes(list *ast.FieldList) (texts []string) {
	if list != nil {
		for _, field := range list.List {
			texts = append(texts, slices.Repeat([]string{typeText(field.Type)}, max(len(field.Names), 1))...)
		}
	}
	return texts
}
