package doctest

import (
	"path"
	"slices"
	"strings"
	"testing"
)

// squeeze leaves out the indentation and alignment that depend on the code around a line.
func squeeze(code string) string {
	var b strings.Builder
	for line := range strings.Lines(code) {
		b.WriteString(strings.Join(strings.Fields(line), " ") + "\n")
	}
	return b.String()
}

// lacking returns the first paragraph of shown that source does not have after those before it.
func lacking(source, shown string) string {
	rest := "\n" + squeeze(source)
	for paragraph := range strings.SplitSeq(strings.TrimSpace(squeeze(shown)), "\n\n") {
		_, after, found := strings.Cut(rest, "\n"+paragraph+"\n")
		if !found {
			return paragraph
		}
		rest = "\n" + after
	}
	return ""
}

func TestShownCodeIsTested(t *testing.T) {
	for name, p := range pages(t) {
		for _, b := range p.blocks {
			if b.testedIn == "" {
				continue
			}
			if paragraph := lacking(read(t, b.testedIn), b.text); paragraph != "" {
				t.Errorf("%s:%d shows this, which %s does not have at that point:\n%s", name, b.line, b.testedIn, paragraph)
			}
		}
	}
}

func TestShownExamplesNameTheirTests(t *testing.T) {
	for name, p := range pages(t) {
		if name != "README.md" && path.Dir(name) != "docs" {
			continue
		}
		examples := slices.DeleteFunc(p.blocks, func(b block) bool { return b.language != "go" })
		for i, b := range examples {
			isProgram := name == "README.md" && i == 0 && b.isProgram() // it is built from the page itself
			if (i == 0 || name == "README.md") && !isProgram && !strings.HasSuffix(b.testedIn, "_test.go") {
				t.Errorf("%s:%d: name this example's test on the line above, as <!-- tested in dir/file_test.go -->", name, b.line)
			}
		}
	}
}

func TestShownCodeThatDriftsIsFound(t *testing.T) {
	const source = "func f() {\n\ta := 1 // one\n\tb := 2\n\tcheck()\n\tc := 3\n}\n"
	for shown, want := range map[string]string{
		"a := 1   // one\nb := 2\n\nc := 3\n": "",
		"b := 2\nc := 3\n":                    "b := 2\nc := 3",
		"c := 3\n\nb := 2\n":                  "b := 2",
		"a := 1\n":                            "a := 1",
	} {
		same(t, lacking(source, shown), want)
	}
}
