package main

import (
	"slices"
	"testing"

	"github.com/rowlatch/rowlatch/bench/internal/contender"
)

// A name that matches nobody would silently drop a row or a verdict.
func TestEveryEntrantExistsAndEveryTargetIsRun(t *testing.T) {
	for _, s := range scenarios {
		for _, entry := range s.lineup {
			if err := known("contender", entry.contenders, contenderNames); err != nil {
				t.Errorf("%s: %v", s.name, err)
			}
		}
		for _, target := range s.targets {
			if !slices.ContainsFunc(options{}.heats(s), func(h heat) bool {
				ran := names(h.contenders, func(c contender.Contender) string { return c.Name })
				return h.kind == target.Case && slices.Contains(ran, target.Ours) && slices.Contains(ran, target.Peer)
			}) {
				t.Errorf("%s does not run %s beside %s in %s", s.name, target.Ours, target.Peer, target.Case.Name)
			}
		}
	}
}
