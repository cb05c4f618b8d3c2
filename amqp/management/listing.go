package management

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/warrenmq/warren/fsm/pattern"
)

const (
	defaultPageSize = 100
	maxPageSize     = 500
	// filterTimeout bounds the search of a whole list with a regular expression.
	filterTimeout = 5 * time.Second
)

// listing is records that can be filtered, sorted and paged before any is turned into what the API shows.
type listing[Record, Shown any] struct {
	// records is in the default order, and may be rearranged.
	records []Record
	name    func(Record) string
	show    func([]Record) []Shown
	// keys, if set, returns the records' values in a column, or nil to have them read from what is shown.
	keys func(records []Record, column string) []sortKey
}

type sortKey struct {
	number float64
	text   string
}

type page[Item any] struct {
	FilteredCount int    `json:"filtered_count"`
	ItemCount     int    `json:"item_count"`
	Items         []Item `json:"items"`
	Page          int    `json:"page"`
	PageCount     int    `json:"page_count"`
	PageSize      int    `json:"page_size"`
	TotalCount    int    `json:"total_count"`
}

// replyList answers with records that are shown one by one.
func replyList[Record, Shown any](r *request, records []Record, name func(Record) string, show func(Record) Shown) error {
	return listing[Record, Shown]{records: records, name: name, show: func(page []Record) []Shown { return mapped(page, show) }}.reply(r)
}

func itself[T any](value T) T { return value }

func (l listing[Record, Shown]) reply(r *request) error {
	number, err := r.queryNumber("page", 0, 1, math.MaxInt32)
	if err != nil {
		return err
	}
	if number == 0 {
		l.sort(r, len(l.records))
		if columns := r.columns(); columns != nil {
			return send(r, http.StatusOK, projectAll(l.show(l.records), columns))
		}
		return send(r, http.StatusOK, l.show(l.records))
	}
	p := page[any]{Page: number, TotalCount: len(l.records)}
	if p.PageSize, err = r.queryNumber("page_size", defaultPageSize, 1, maxPageSize); err != nil {
		return err
	}
	if err := l.filter(r); err != nil {
		return err
	}
	p.FilteredCount, p.PageCount = len(l.records), (len(l.records)+p.PageSize-1)/p.PageSize
	if number > max(p.PageCount, 1) {
		return &statusError{http.StatusBadRequest, Refusal{"page_out_of_range", fmt.Sprintf("there is no page %d of %d", number, p.PageCount)}}
	}
	l.sort(r, min(number*p.PageSize, len(l.records)))
	p.Items = projectAll(l.show(l.records[(number-1)*p.PageSize:]), r.columns())
	p.ItemCount = len(p.Items)
	return send(r, http.StatusOK, p)
}

func (l *listing[Record, Shown]) filter(r *request) (err error) {
	wanted := r.query("name")
	if wanted == "" {
		return nil
	}
	lower := strings.ToLower(wanted)
	matches := func(name string) bool { return strings.Contains(strings.ToLower(name), lower) }
	if r.query("use_regex") == "true" {
		expression, invalid := pattern.Compile("(?i)" + wanted)
		if invalid != nil {
			return badRequest("'name' is not a regular expression: %v", invalid)
		}
		started := time.Now()
		matches = func(name string) bool {
			if err == nil && time.Since(started) > filterTimeout {
				err = badRequest("the regular expression in 'name' takes more than %v", filterTimeout)
			}
			return err == nil && expression.Match(name)
		}
	}
	l.records = slices.DeleteFunc(l.records, func(record Record) bool { return !matches(l.name(record)) })
	return err
}

// sort keeps the first n records of the order that was asked for.
func (l *listing[Record, Shown]) sort(r *request, n int) {
	column, direction := r.query("sort"), 1
	if r.query("sort_reverse") == "true" {
		direction = -1
		slices.Reverse(l.records)
	}
	if column == "" || n == 0 {
		l.records = l.records[:n]
		return
	}
	var keys []sortKey
	if l.keys != nil {
		keys = l.keys(l.records, column)
	}
	if keys == nil {
		keys = mapped(l.show(l.records), func(shown Shown) sortKey { return keyIn(documentOf(shown), column) })
	}
	order := smallest(len(keys), n, func(a, b int) int {
		if keys[a].number != keys[b].number {
			return direction * cmp.Compare(keys[a].number, keys[b].number)
		}
		return cmp.Or(direction*strings.Compare(keys[a].text, keys[b].text), a-b)
	})
	l.records = mapped(order, func(i int) Record { return l.records[i] })
}

// smallest returns the first n of the positions below count, in order. For an early
// page that is much less work than sorting them all.
func smallest(count, n int, compare func(a, b int) int) []int {
	var kept []int
	bounded := false
	trim := func() {
		slices.SortFunc(kept, compare)
		kept, bounded = kept[:n], true
	}
	for i := range count {
		if bounded && compare(i, kept[n-1]) > 0 {
			continue
		}
		if kept = append(kept, i); len(kept) == 2*n {
			trim()
		}
	}
	trim()
	return kept
}

// documentOf returns a value as its JSON would be read.
func documentOf[T any](value T) (document any) {
	data, err := json.Marshal(value)
	if err == nil {
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.UseNumber()
		err = decoder.Decode(&document)
	}
	if err != nil {
		panic(err) // All that the API shows can be written as JSON.
	}
	return document
}

func keyIn(document any, column string) sortKey {
	for name := range strings.SplitSeq(column, ".") {
		object, _ := document.(map[string]any)
		document = object[name]
	}
	switch value := document.(type) {
	case nil:
		return sortKey{}
	case json.Number:
		number, _ := value.Float64() // One out of range sorts as infinite.
		return sortKey{number: number}
	}
	return sortKey{text: fmt.Sprint(document)}
}

// columnSet holds the wanted fields of an object. A nil one wants them all.
type columnSet map[string]columnSet

func (r *request) columns() columnSet {
	if r.query("columns") == "" {
		return nil
	}
	columns := columnSet{}
	for column := range strings.SplitSeq(r.query("columns"), ",") {
		columns.add(strings.TrimSpace(column))
	}
	return columns
}

func (c columnSet) add(column string) {
	name, rest, nested := strings.Cut(column, ".")
	if _, known := c[name]; !nested {
		c[name] = nil
	} else if !known {
		c[name] = columnSet{}
	}
	if c[name] != nil {
		c[name].add(rest)
	}
}

func projectAll[T any](items []T, columns columnSet) []any {
	return mapped(items, func(item T) any {
		if columns == nil {
			return item
		}
		return project(documentOf(item), columns)
	})
}

func project(document any, columns columnSet) any {
	if list, ok := document.([]any); ok {
		return mapped(list, func(item any) any { return project(item, columns) })
	}
	object, ok := document.(map[string]any)
	if !ok || columns == nil {
		return document
	}
	picked := map[string]any{}
	for name, value := range object {
		if nested, wanted := columns[name]; wanted {
			picked[name] = project(value, nested)
		}
	}
	return picked
}

// visible drops the records of vhosts that the user does not see.
func visible[Record any](r *request, records []Record, vhostOf func(Record) string) []Record {
	if r.hasTag(monitor) {
		return records
	}
	seen := map[string]bool{}
	return slices.DeleteFunc(records, func(record Record) bool {
		vhost := vhostOf(record)
		if _, known := seen[vhost]; !known {
			seen[vhost] = r.sees(vhost)
		}
		return !seen[vhost]
	})
}
