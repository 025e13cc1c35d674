package statemachine_test

import (
	"slices"
	"testing"

	"github.com/rowlatch/rowlatch"
	"github.com/rowlatch/rowlatch/internal/testkit/testdb"
	"github.com/rowlatch/rowlatch/statemachine"
)

func TestNewNamesTheFault(t *testing.T) {
	type config = statemachine.Config[Status]
	type graph = map[Status][]Status
	for text, spoil := range map[string]func(*config){
		"Table.Name is empty":                          func(c *config) { c.Table.Name = "" },
		"Config.Column: a name is empty":               func(c *config) { c.Column = "" },
		"id is the table's key":                        func(c *config) { c.Column = "id" },
		"version is the table's key, version or token": func(c *config) { c.Column = "version" },
		"Config.History is not":                        func(c *config) { c.HistorySchema = "audit" },
		"Config.Transitions: there is no edge":         func(c *config) { c.Transitions = graph{Issued: nil} },
		`from "issued" to "used" is listed twice`:      func(c *config) { c.Transitions = graph{Issued: {Used, Used}} },
		`state "" is stored as blank text`:             func(c *config) { c.Transitions = graph{Issued: {""}} },
		`states "used" and "USED" are stored as`:       func(c *config) { c.Transitions = graph{Issued: {Used, "USED"}} },
	} {
		cfg := config{Table: coupons, Column: "status", Transitions: edges}
		spoil(&cfg)
		_, err := statemachine.New(cfg)
		wantText(t, err, text)
	}
	_, err := statemachine.New(statemachine.Config[coded]{Table: coupons, Column: "status", Transitions: map[coded][]coded{0: {9}}})
	wantText(t, err, "state 9: no such code")
}

func TestGraphIsACopy(t *testing.T) {
	graph := map[Status][]Status{Issued: {Locked, Expired}}
	m := build(t, statemachine.Config[Status]{Table: coupons, Column: "status", Transitions: graph})
	graph[Issued][0], m.Next(Issued)[1] = Used, Used
	if got := m.Next(Issued); !slices.Equal(got, []Status{Locked, Expired}) || len(m.Next(Locked)) != 0 {
		t.Errorf("Next = %v and %v", got, m.Next(Locked))
	}
	if !m.Can(Issued, Locked) || m.Can(Locked, Issued) || m.Can(Issued, Used) {
		t.Error("Can disagrees with the graph")
	}
}

func TestBadCallsSendNothing(t *testing.T) {
	var sent []string
	ctx, db := t.Context(), recording(testdb.New(t, "sqlite/sql").DB, &sent)
	second := func(_ any, err error) error { return err }
	for _, history := range []bool{false, true} {
		m := couponMachine(t, history)
		for text, err := range map[string]error{
			`"lost" is not a state of status: its states are "expired", "issued", "locked" and "used"`: m.Transition(ctx, db, 1, "lost"),

			`In: "gone" is not a state`:                m.Transition(ctx, db, 1, Used, m.In("gone")),
			"In: no state given":                       coupons.Update(ctx, db, 1, m.In()),
			`Set("status"): Transition sets the`:       m.Transition(ctx, db, 1, Used, rowlatch.Set("status", Issued)),
			`Set("STATUS"): TransitionAll sets the`:    second(m.TransitionAll(ctx, db, Used, rowlatch.Set("STATUS", Issued))),
			"Limit does not apply to Transition":       m.Transition(ctx, db, 1, Used, rowlatch.Limit(1)),
			"Returning does not apply to TransitionAl": second(m.TransitionAll(ctx, db, Used, rowlatch.Returning("id", new(int)))),
			`no allowed edge leads to "used"`:          second(m.TransitionAll(ctx, db, Used, m.In(Issued))),
			"key column id cannot be changed":          m.Transition(ctx, db, 1, Used, rowlatch.Set("id", 2)),
			"key id is nil":                            m.Transition(ctx, db, nil, Used),
			"the DB is nil":                            m.Transition(ctx, nil, 1, Used),
			"the Machine is nil":                       (*statemachine.Machine[Status])(nil).Transition(ctx, db, 1, Used),
			"set Config.History":                       second(couponMachine(t, false).History(ctx, db, 1)),
		} {
			wantText(t, err, text)
		}
	}
	if len(sent) > 0 {
		t.Errorf("sent %q", sent)
	}
}

func TestMermaidEscapesNames(t *testing.T) {
	m := build(t, statemachine.Config[string]{Table: coupons, Column: "status", Transitions: map[string][]string{
		"on_hold": {"已付", "a\" --> <b>\n%%", "on_hold"}, "_direction LR": {"on_hold"},
	}})
	const golden = `stateDiagram-v2
    state "#95;direction#32;LR" as s0
    state "a#34;#32;#45;#45;#62;#32;#60;b#62;#10;#37;#37;" as s1
    state "on_hold" as s2
    state "已付" as s3
    [*] --> s0
    s0 --> s2
    s1 --> [*]
    s2 --> s1
    s2 --> s2
    s2 --> s3
    s3 --> [*]
`
	if got := m.Mermaid(); got != golden {
		t.Errorf("got\n%s", got)
	}
}
