//go:build unix && !linux

package servers

import "syscall"

// dieWithParent needs Linux. Elsewhere, a parent that is killed leaves its servers running.
func dieWithParent(*syscall.SysProcAttr, syscall.Signal) {}

// descendants needs Linux. Elsewhere, PostgreSQL's children end when they see their parent gone.
func descendants(int) []int { return nil }
