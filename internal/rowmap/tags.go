package rowmap

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unicode"
)

// tags is what a field's struct tags say.
type tags struct {
	name, prefix       string
	skip, embed, json  bool
	noInsert, noUpdate bool
	defaulted          bool
	nullZero           bool
}

// parseTags reads the db tag or, if there is none, those of GORM, bun and ent.
func parseTags(f reflect.StructField) (tags, error) {
	var t tags
	if text, ok := f.Tag.Lookup("db"); ok {
		err := t.db(text)
		return t, err
	}
	t.skip = f.Name == "Edges" && f.Type.Kind() == reflect.Struct && f.Tag.Get("json") == "edges"
	if err := t.bun(f.Tag.Get("bun")); err != nil {
		return t, err
	}
	err := t.gorm(f.Tag.Get("gorm"))
	return t, err
}

func (t *tags) db(text string) error {
	name, options, _ := strings.Cut(text, ",")
	t.name = strings.TrimSpace(name)
	t.skip = t.name == "-"
	for option := range strings.SplitSeq(options, ",") {
		switch strings.TrimSpace(option) {
		case "":
		case "readonly":
			t.noInsert, t.noUpdate = true, true
		case "omitempty":
			t.defaulted = true
		case "json":
			t.json = true
		default:
			return fmt.Errorf("unknown option %q in the db tag: use readonly, omitempty or json", option)
		}
	}
	return nil
}

func (t *tags) gorm(text string) error {
	readable, writable := false, ""
	for setting := range strings.SplitSeq(text, ";") {
		key, value, _ := strings.Cut(setting, ":")
		value = strings.TrimSpace(value)
		switch strings.ToLower(strings.TrimSpace(key)) {
		case "-":
			t.skip = t.skip || !strings.EqualFold(value, "migration")
		case "foreignkey", "references", "many2many", "polymorphic", "polymorphictype", "belongsto":
			t.skip = true
		case "column":
			t.name = value
		case "embedded":
			t.embed = true
		case "embeddedprefix":
			t.prefix = value
		case "default", "autoincrement":
			t.defaulted = t.defaulted || !strings.EqualFold(value, "false")
		case "->":
			readable = true
		case "<-":
			if writable = strings.ToLower(value); writable == "" {
				writable = "create,update"
			}
		case "serializer":
			if t.json = strings.EqualFold(value, "json"); !t.json {
				return fmt.Errorf("GORM's serializer %q is not supported: use json, or a type with Scan and Value methods", value)
			}
		}
	}
	if readable || writable != "" {
		t.noInsert, t.noUpdate = !strings.Contains(writable, "create"), !strings.Contains(writable, "update")
	}
	return nil
}

func (t *tags) bun(text string) error {
	for i, setting := range strings.Split(text, ",") {
		key, value, valued := strings.Cut(strings.TrimSpace(setting), ":")
		if i == 0 && !valued {
			t.name, t.skip = key, t.skip || key == "-"
			continue
		}
		switch key {
		case "rel", "m2m", "scanonly":
			t.skip = true
		case "column":
			t.name = value
		case "embed":
			t.embed, t.prefix = true, value
		case "default", "autoincrement", "identity":
			t.defaulted = true
		case "nullzero":
			t.nullZero = true
		case "skipupdate":
			t.noUpdate = true
		case "msgpack", "hstore", "composite":
			return fmt.Errorf("bun's option %q is not supported: use a type with Scan and Value methods", key)
		}
	}
	return nil
}

// association reports whether an untagged field holds other rows by GORM's
// naming convention. In a model with no sign of GORM it could as well be a JSON
// column, and a guess either way could lose data.
func (m *mapper) association(parent reflect.Type, f reflect.StructField) (bool, error) {
	target := deref(f.Type)
	if target.Kind() == reflect.Slice {
		target = deref(target.Elem())
	}
	if k, _ := classify(target, false); target.Kind() != reflect.Struct || k != document {
		return false, nil
	}
	if !hasKeyTo(parent, f.Name) && !hasKeyTo(m.root, f.Name) && !hasKeyTo(target, m.root.Name()) && !hasKeyTo(target, parent.Name()) {
		return false, nil
	}
	if usesGORM(m.root) || usesGORM(target) {
		return true, nil
	}
	return false, fmt.Errorf(`it could be an association or a JSON column: tag it db:"-" or db:%q`, Snake(f.Name))
}

func hasKeyTo(t reflect.Type, name string) bool {
	_, upper := t.FieldByName(name + "ID")
	_, lower := t.FieldByName(name + "Id")
	return name != "" && (upper || lower)
}

func usesGORM(t reflect.Type) bool {
	return slices.ContainsFunc(reflect.VisibleFields(t), func(f reflect.StructField) bool { _, ok := f.Tag.Lookup("gorm"); return ok })
}

// Snake returns a Go name in snake case, with each initialism as one word.
func Snake(name string) string {
	runes := []rune(name)
	var b strings.Builder
	for i, r := range runes {
		if i > 0 && unicode.IsUpper(r) && runes[i-1] != '_' && (!unicode.IsUpper(runes[i-1]) || startsWord(runes[i+1:])) {
			b.WriteByte('_')
		}
		b.WriteRune(unicode.ToLower(r))
	}
	return b.String()
}

// startsWord reports whether the capital before rest begins a word, as the C of
// HTTPCode does. The tails of IDs and IPv4 are not words.
func startsWord(rest []rune) bool {
	if len(rest) == 0 || !unicode.IsLower(rest[0]) {
		return false
	}
	alone := len(rest) == 1 || !unicode.IsLower(rest[1])
	return !alone || rest[0] != 's' && rest[0] != 'v'
}
