package check

import (
	"slices"
	"testing"

	h "github.com/rowlatch/rowlatch/harness/faults/history"
)

func sale(version int64) h.Op { return h.Op{Kind: h.Add, Amount: -60, Version: version} }
func gift(version int64) h.Op { return h.Op{Kind: h.Add, Amount: 5, Version: version} }
func use(count int64) h.Op    { return h.Op{Kind: h.Use, Amount: count} }

// order stores the calls on row 1, each with its order.
func (s *story) order(ops ...*h.Op) {
	row := h.Row{Balance: h.Opening, Version: 1}
	for _, op := range ops {
		row.Balance, row.Version, row.Orders = row.Balance+op.Amount, row.Version+1, append(row.Orders, op.ID)
	}
	s.Evidence, s.Rows = h.Orders, map[int64]h.Row{1: row}
}

// count has row 1 end at n, after uses that ran one after another.
func (s *story) count(n int64, outcomes ...h.Outcome) {
	for i, outcome := range outcomes {
		s.call(h.Time(2*i), h.Time(2*i+1), outcome, use(int64(i+1)))
	}
	s.Evidence, s.Rows = h.Counts, map[int64]h.Row{1: {Balance: n}}
}

func TestStoriesWithoutAJournal(t *testing.T) {
	for _, tt := range []struct {
		name string
		want []Rule
		tell func(s *story)
	}{
		{"racing orders", nil, func(s *story) {
			s.order(s.call(1, 9, h.OK, sale(4)), s.call(2, 3, h.OK, gift(2)), s.call(4, 5, h.Unknown, gift(0)))
			s.call(6, 7, h.Unknown, gift(0))
			s.call(8, 9, h.OK, read(3))
		}},
		{"an acknowledged order is gone", []Rule{Missing}, func(s *story) { s.call(1, 2, h.OK, sale(2)); s.order() }},
		{"a refused call has an order", []Rule{Phantom}, func(s *story) { s.order(s.call(1, 2, h.Refused, sale(0))) }},
		{"an order took nothing", []Rule{Torn}, func(s *story) {
			s.order(s.call(1, 2, h.Unknown, sale(0)))
			s.Rows[1] = h.Row{Balance: h.Opening, Version: 1, Orders: s.Rows[1].Orders}
		}},
		{"more is sold than there was", []Rule{Nonlinear}, func(s *story) { s.order(s.call(1, 9, h.OK, sale(2)), s.call(1, 9, h.OK, sale(3))) }},
		{"two callers get one version", []Rule{WrongResult}, func(s *story) { s.order(s.call(1, 9, h.OK, gift(3)), s.call(1, 9, h.OK, gift(3))) }},
		{"a later call comes first", []Rule{Nonlinear}, func(s *story) { s.order(s.call(1, 2, h.OK, gift(3)), s.call(3, 4, h.OK, gift(2))) }},
		{"a read sees a call that was undone", []Rule{Nonlinear}, func(s *story) {
			s.call(1, 9, h.Failed, gift(0))
			s.call(2, 3, h.OK, read(1))
			s.order()
		}},
		{"a key has two orders", []Rule{Repeated}, func(s *story) {
			s.order(s.call(1, 2, h.Unknown, h.Op{Kind: h.Once, Key: 7}), s.call(3, 4, h.Unknown, h.Op{Kind: h.Once, Key: 7}))
		}},

		{"uses up to the quota", nil, func(s *story) { s.count(3, h.OK, h.Unknown, h.OK, h.Refused, h.Unknown) }},
		{"a use beyond it", []Rule{Nonlinear}, func(s *story) { s.count(4, h.OK, h.OK, h.OK, h.OK) }},
		{"a refusal below it", []Rule{Nonlinear}, func(s *story) { s.count(2, h.OK, h.OK, h.Refused) }},
		{"a use is lost", []Rule{Missing}, func(s *story) { s.count(1, h.OK, h.OK) }},
		{"a first use is lost", []Rule{Missing}, func(s *story) { s.count(0, h.OK); delete(s.Rows, 1) }},
		{"a failed use counts", []Rule{Phantom}, func(s *story) { s.count(2, h.OK, h.Failed) }},
		{"a failed use leaves a row", []Rule{Torn}, func(s *story) { s.count(0, h.Failed) }},
		{"two uses are the first", []Rule{WrongResult}, func(s *story) { s.count(2, h.OK); s.call(0, 1, h.OK, use(1)) }},
	} {
		t.Run(tt.name, func(t *testing.T) {
			s := newStory()
			tt.tell(s)
			if result := Run(s.Input); !slices.Equal(rules(result), tt.want) {
				t.Errorf("found %q, expected %q", result.Violations, tt.want)
			}
		})
	}
}
