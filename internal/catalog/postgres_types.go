package catalog

import (
	"regexp"
	"strings"
	"time"

	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/shape"
)

type postgresColumn struct {
	Number, Modifier                 int
	Name, Oid, Type, Short, Category string
	Default, Identity, Comment       string
	Required, Generated, Cycles      bool
}

var postgresClasses = map[string]shape.Class{
	"int2": shape.Integer, "int4": shape.Integer, "int8": shape.Integer, "numeric": shape.Decimal, "float4": shape.Float, "float8": shape.Float,
	"bool": shape.Bool, "bit": shape.Bits, "varbit": shape.Bits, "bytea": shape.Binary, "uuid": shape.UUID, "json": shape.JSON, "jsonb": shape.JSON,
	"text": shape.Text, "varchar": shape.Text, "bpchar": shape.Text, "citext": shape.Text, "name": shape.Text, "char": shape.Text,
	"date": shape.Date, "timestamp": shape.Timestamp, "timestamptz": shape.Instant, "interval": shape.Span, "time": shape.Span,
}

var (
	// random matches a default that makes a UUID.
	random = regexp.MustCompile(`(?i)\b(gen_random_uuid|uuid_generate_v[147](mc)?|uuidv[47]|uuid|uuid_v[47]|uuid_short|sys_guid)\(`)
	// sessionClock matches a default that is the time in the session's zone.
	sessionClock = regexp.MustCompile(`(?i)^\(*(now\(\)|current_timestamp|localtimestamp|\w+_timestamp\(\))`)
)

func (p postgresColumn) column(d *dialect.Dialect, zone *time.Location) *shape.Column {
	c := &shape.Column{
		Dialect: d, Number: p.Number, Name: p.Name, Type: p.Type, Identity: p.Oid, Comment: p.Comment,
		Class: postgresClasses[p.Short], Scale: shape.Unscaled,
		Nullable: !p.Required, HasDefault: p.Default != "" || p.Identity != "", Default: p.Default,
		Generated: p.Generated || p.Identity == "a", Serial: p.Identity != "" || strings.HasPrefix(p.Default, "nextval("),
		Clocked: sessionClock.MatchString(p.Default) && !strings.Contains(p.Default, "TIME ZONE"),
	}
	c.Fresh = c.Serial && !p.Cycles || random.MatchString(p.Default)
	const header = 4 // of a value of variable length, which some modifiers count
	c.Size = map[string]int{"int2": 16, "int4": 32, "int8": 64, "float4": 32, "float8": 64, "name": 63, "char": 1}[p.Short]
	switch {
	case p.Category == "A":
		c.Class = shape.Array
	case p.Category == "E":
		c.Class = shape.Text // the server refuses any but a label
	case c.Class == shape.Timestamp:
		c.Zone = zone
	case p.Modifier < 0:
	case c.Class == shape.Decimal:
		c.Size, c.Scale = (p.Modifier-header)>>16, int(int16((p.Modifier-header)<<5)>>5) // 11 bits, with a sign
	case c.Class == shape.Text:
		c.Size, c.Padded = p.Modifier-header, p.Short == "bpchar"
	case p.Short == "bit":
		c.Size = p.Modifier
	}
	if p.Modifier >= 0 && (c.Class == shape.Timestamp || c.Class == shape.Instant) {
		c.Scale = p.Modifier
	}
	return c
}
