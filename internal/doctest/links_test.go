package doctest

import (
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	codeSpan    = regexp.MustCompile("`[^`\n]*`")
	link        = regexp.MustCompile(`\]\(([^)\s]*)[^)]*\)`)
	heading     = regexp.MustCompile(`(?m)^#{1,6} +(.*)$`)
	punctuation = regexp.MustCompile(`[^\pL\pN_ -]`)
)

// anchors returns the names that GitHub gives to the headings in prose.
func anchorsOf(prose string) []string {
	var names []string
	seen := map[string]int{}
	for _, match := range heading.FindAllStringSubmatch(prose, -1) {
		words := punctuation.ReplaceAllString(link.ReplaceAllString(match[1], ""), "")
		name := strings.ReplaceAll(strings.ToLower(words), " ", "-")
		if seen[name]++; seen[name] > 1 {
			name = fmt.Sprintf("%s-%d", name, seen[name]-1)
		}
		names = append(names, name)
	}
	return names
}

// brokenLinks returns the page's relative links that lead to no file or no heading.
func (p page) brokenLinks(all map[string]page) []string {
	var broken []string
	for _, match := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(p.prose, ""), -1) {
		if strings.Contains(match[1], ":") {
			continue
		}
		file, anchor, hasAnchor := strings.Cut(match[1], "#")
		target, exists := p, true
		if file != "" {
			file = path.Join(path.Dir(p.name), file)
			info, err := fs.Stat(repository, file)
			if exists = err == nil; exists && info.IsDir() {
				file = path.Join(file, "README.md")
			}
			target = all[file]
		}
		if !exists || hasAnchor && !slices.Contains(target.anchors, anchor) {
			broken = append(broken, match[1])
		}
	}
	return broken
}

func TestLinksLeadSomewhere(t *testing.T) {
	all := pages(t)
	for name, p := range all {
		for _, target := range p.brokenLinks(all) {
			t.Errorf("%s links to %s, which does not exist", name, target)
		}
	}
}

func TestLinksThatAreBrokenAreFound(t *testing.T) {
	p := parsePage("docs/new.md", "# A `Lock`, twice\n## A Lock twice\n```sh\n# Comment\nf[T](x)\n```\n"+
		"[a](#a-lock-twice) [b](#a-lock-twice-1) [c](../README.md#rowlatch) [d](../examples) [e](https://go.dev) `f[T](x)`\n"+
		"[g](#comment) [h](nowhere.md) [`i`](../README.md#nowhere)\n")
	same(t, strings.Join(p.brokenLinks(pages(t)), " "), "#comment nowhere.md ../README.md#nowhere")
}
