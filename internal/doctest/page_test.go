package doctest

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"
)

var repository = os.DirFS("../..")

// page is a Markdown file, split into its fenced blocks and the rest.
type page struct {
	name    string
	prose   string
	anchors []string
	blocks  []block
}

type block struct {
	language, text string
	line           int
	testedIn       string
}

var testedIn = regexp.MustCompile(`^<!-- tested in (\S+) -->$`)

func parsePage(name, text string) page {
	p := page{name: name}
	var prose strings.Builder
	var open *block
	previous := ""
	for i, line := range strings.Split(text, "\n") {
		language, fence := strings.CutPrefix(strings.TrimSpace(line), "```")
		switch {
		case fence && open == nil:
			open = &block{language: language, line: i + 1}
			if mark := testedIn.FindStringSubmatch(previous); mark != nil {
				open.testedIn = mark[1]
			}
		case fence:
			p.blocks, open = append(p.blocks, *open), nil
		case open != nil:
			open.text += line + "\n"
		default:
			prose.WriteString(line + "\n")
		}
		previous = strings.TrimSpace(line)
	}
	p.prose = prose.String()
	p.anchors = anchorsOf(p.prose)
	return p
}

func read(t *testing.T, name string) string {
	t.Helper()
	text, err := fs.ReadFile(repository, name)
	must(t, err)
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

// pages returns every Markdown file outside the hidden folders, by its path from the root.
func pages(t *testing.T) map[string]page {
	t.Helper()
	all := map[string]page{}
	must(t, fs.WalkDir(repository, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && strings.HasPrefix(entry.Name(), "."):
			return fs.SkipDir
		case path.Ext(name) == ".md":
			all[name] = parsePage(name, read(t, name))
		}
		return nil
	}))
	if len(all["README.md"].blocks) == 0 {
		t.Fatal("found no README with code in it")
	}
	return all
}
