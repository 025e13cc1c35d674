// Package layout has the tests of the module as a whole: what may import what,
// how many places ask for the dialect, and what is kept for a pool.
package layout
