package catalog

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/rowlatch/rowlatch/internal/dialect"
	"github.com/rowlatch/rowlatch/internal/shape"
)

// mysqlColumn is a column as SHOW FULL COLUMNS has it.
type mysqlColumn struct {
	name, kind, collation, extra, comment string
	expression                            string // its default, if that is no constant
	nullable, hasDefault                  bool
}

type mysqlType struct {
	class shape.Class
	size  int // unless the column has its own
}

var mysqlTypes = map[string]mysqlType{
	"tinyint": {shape.Integer, 8}, "smallint": {shape.Integer, 16}, "mediumint": {shape.Integer, 24}, "int": {shape.Integer, 32},
	"bigint": {shape.Integer, 64}, "year": {shape.Integer, 16}, "decimal": {shape.Decimal, 0}, "float": {shape.Float, 32}, "double": {shape.Float, 64},
	"bit": {shape.Bits, 0}, "char": {shape.Text, 0}, "varchar": {shape.Text, 0}, "binary": {shape.Binary, 0}, "varbinary": {shape.Binary, 0},
	"tinytext": {shape.Text, 1<<8 - 1}, "text": {shape.Text, 1<<16 - 1}, "mediumtext": {shape.Text, 1<<24 - 1}, "longtext": {shape.Text, 0},
	"tinyblob": {shape.Binary, 1<<8 - 1}, "blob": {shape.Binary, 1<<16 - 1}, "mediumblob": {shape.Binary, 1<<24 - 1}, "longblob": {shape.Binary, 0},
	"enum": {shape.Enum, 0}, "set": {shape.Enum, 0}, "json": {shape.JSON, 0}, "uuid": {shape.UUID, 0},
	"date": {shape.Date, 0}, "datetime": {shape.Timestamp, 0}, "timestamp": {shape.Instant, 0}, "time": {shape.Span, 0},
}

var (
	typeParts = regexp.MustCompile(`^(\w*)(?:\((\d+)(?:,(\d+))?\))?`)
	literal   = regexp.MustCompile(`(?s)'(?:[^'\\]|''|\\.)*'`)
	unescape  = strings.NewReplacer(`''`, `'`, `\\`, `\`, `\n`, "\n", `\r`, "\r", `\0`, "\x00").Replace
)

func (m mysqlColumn) column(d *dialect.Dialect) *shape.Column {
	parts, extra := typeParts.FindStringSubmatch(m.kind), strings.ToLower(m.extra)
	kind := mysqlTypes[strings.ToLower(parts[1])]
	c := &shape.Column{
		Dialect: d, Name: m.name, Type: strings.ToLower(parts[1]), Comment: m.comment, Class: kind.class, Size: kind.size, Scale: shape.Unscaled,
		Narrow: kind.class == shape.Text && !strings.HasPrefix(m.collation, "utf8mb4"), Nullable: m.nullable,
		Generated: strings.Contains(extra, " generated"), Touched: strings.Contains(extra, "on update"), Serial: strings.Contains(extra, "auto_increment"),
	}
	c.HasDefault, c.Fresh = m.hasDefault || c.Serial, c.Serial || random.MatchString(m.expression) || strings.HasPrefix(m.expression, "nextval(")
	if !strings.Contains(m.expression, `\`) && !c.Generated { // what an escape means depends on the session
		c.Default = m.expression
	}
	size, _ := strconv.Atoi(parts[2]) // 0 if there is none
	scale, _ := strconv.Atoi(parts[3])
	switch c.Class {
	case shape.Enum:
		for _, label := range literal.FindAllString(m.kind, -1) {
			c.Labels = append(c.Labels, unescape(label[1:len(label)-1]))
		}
	case shape.Decimal:
		c.Size, c.Scale = size, scale
	case shape.Float:
		if parts[3] != "" {
			c.Scale = scale
		}
	case shape.Text, shape.Binary, shape.Bits:
		c.Size, c.Padded = max(c.Size, size), c.Type == "char" || c.Type == "binary"
	case shape.Timestamp, shape.Instant, shape.Span:
		c.Scale = size
	}
	c.Unsigned = c.Numeric() && strings.Contains(m.kind, " unsigned")
	return c
}
