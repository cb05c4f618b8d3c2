// Package display shows results to people and to scripts. Names and bodies come
// from other users, so nothing in them may act on a terminal.
package display

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode/utf16"
	"unicode/utf8"
)

// Text spells out control characters and invalid bytes as Go does, such as \x1b.
func Text(text string) string {
	var shown strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if strconv.IsGraphic(r) && (r != utf8.RuneError || size > 1) {
			shown.WriteRune(r)
		} else {
			shown.WriteString(strings.Trim(strconv.Quote(text[:size]), `"`))
		}
		text = text[size:]
	}
	return shown.String()
}

// JSON writes a value and a line break. With no indent, the value takes one line.
func JSON[T any](w io.Writer, value T, indent string) error {
	var encoded, shown strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	// The encoder escapes only the controls of ASCII.
	for _, r := range encoded.String() {
		if r == '\n' || strconv.IsGraphic(r) {
			shown.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&shown, `\u%04x`, unit)
		}
	}
	_, err := io.WriteString(w, shown.String())
	return err
}

// Table writes a list of objects, one a row. A column is a field's name in JSON, or HEADING=field.
func Table[T any](w io.Writer, list []T, columns ...string) error {
	encoded, err := json.Marshal(list)
	if err != nil {
		return err
	}
	var rows []map[string]json.RawMessage
	if err := json.Unmarshal(encoded, &rows); err != nil {
		return err
	}
	cells, fields := make([]string, len(columns)), make([]string, len(columns))
	for i, column := range columns {
		heading, field, _ := strings.Cut(column, "=")
		cells[i], fields[i] = strings.ToUpper(heading), cmp.Or(field, heading)
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, strings.Join(cells, "\t"))
	for _, row := range rows {
		for i, field := range fields {
			cells[i] = cmp.Or(Text(cell(row[field])), "-")
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	return table.Flush()
}

func cell(value json.RawMessage) string {
	texts := make([]string, 1)
	if json.Unmarshal(value, &texts[0]) == nil || json.Unmarshal(value, &texts) == nil {
		return strings.Join(texts, ",")
	}
	if string(value) == "{}" {
		return ""
	}
	return string(value)
}
