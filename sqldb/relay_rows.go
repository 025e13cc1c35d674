package sqldb

import (
	"cmp"
	"database/sql"
	"database/sql/driver"
	"errors"
	"io"
	"reflect"
)

// columns describes a result set as the real driver has.
type columns []*sql.ColumnType

func (c columns) Columns() []string {
	names := make([]string, len(c))
	for i, column := range c {
		names[i] = column.Name()
	}
	return names
}

func (c columns) ColumnTypeScanType(i int) reflect.Type   { return c[i].ScanType() }
func (c columns) ColumnTypeDatabaseTypeName(i int) string { return c[i].DatabaseTypeName() }
func (c columns) ColumnTypeLength(i int) (int64, bool)    { return c[i].Length() }
func (c columns) ColumnTypeNullable(i int) (can, ok bool) { return c[i].Nullable() }

func (c columns) ColumnTypePrecisionScale(i int) (precision, scale int64, ok bool) {
	return c[i].DecimalSize()
}

// stream passes rows on as they are read.
type stream struct {
	columns
	rows    *sql.Rows
	targets []any

	ended bool // the set that columns describes has been read, and rows has moved on
	more  bool // to another set
}

func newStream(rows *sql.Rows) (s *stream, err error) {
	s = &stream{rows: rows}
	if s.columns, err = rows.ColumnTypes(); err != nil {
		return nil, cmp.Or(rows.Close(), err)
	}
	return s, nil
}

func (s *stream) Close() error { return s.rows.Close() }

func (s *stream) Next(row []driver.Value) error {
	if s.ended || !s.rows.Next() {
		s.HasNextResultSet()
		return cmp.Or(s.rows.Err(), io.EOF)
	}
	s.targets = s.targets[:0]
	for i := range row {
		s.targets = append(s.targets, (*any)(&row[i]))
	}
	return s.rows.Scan(s.targets...)
}

func (s *stream) HasNextResultSet() bool {
	if !s.ended {
		s.ended, s.more = true, s.rows.Err() == nil && s.rows.NextResultSet()
	}
	return s.more
}

func (s *stream) NextResultSet() (err error) {
	if !s.HasNextResultSet() {
		return cmp.Or(s.rows.Err(), io.EOF)
	}
	s.ended = false
	s.columns, err = s.rows.ColumnTypes()
	return err
}

// buffer is a result set that has been read, with those that follow it.
type buffer struct {
	columns
	rows [][]driver.Value
	next *buffer
}

// readAll reads s to its end, and closes it.
func readAll(s *stream) (*buffer, error) {
	defer s.Close() // the end of the rows has closed it, and reported any error
	first := &buffer{columns: s.columns}
	for b := first; ; {
		row := make([]driver.Value, len(b.columns))
		err := s.Next(row)
		switch {
		case err == nil:
			b.rows = append(b.rows, row)
		case !errors.Is(err, io.EOF) || s.rows.Err() != nil:
			return nil, err
		case !s.more:
			return first, nil
		default:
			if err := s.NextResultSet(); err != nil {
				return nil, err
			}
			b.next = &buffer{columns: s.columns}
			b = b.next
		}
	}
}

func (*buffer) Close() error { return nil }

func (b *buffer) Next(row []driver.Value) error {
	if len(b.rows) == 0 {
		return io.EOF
	}
	copy(row, b.rows[0])
	b.rows = b.rows[1:]
	return nil
}

func (b *buffer) HasNextResultSet() bool { return b.next != nil }

func (b *buffer) NextResultSet() error {
	if b.next == nil {
		return io.EOF
	}
	*b = *b.next
	return nil
}
