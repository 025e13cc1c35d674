// Package doctest holds the tests of the manual. They build and run the README's
// program, run the examples that other packages' tests do not, and check every link.
//
// A block of Go in a Markdown file names the test that runs it, on the line above:
//
//	<!-- tested in internal/doctest/fencing_test.go -->
//
// That file must have each paragraph of the block, in order. Set-up and
// assertions may stand between the paragraphs.
package doctest
