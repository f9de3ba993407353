package mgmt

import (
	"bufio"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stowmq/stowmq/internal/auth/pattern"
)

const (
	defaultPageSize, maxPageSize = 100, 500
	maxSortKeys                  = 4
	// maxFilterTime bounds a pattern that is slow on each of many names.
	maxFilterTime = 5 * time.Second
)

// listing is a collection, with the ways to show one of its items. It knows them
// by their indexes, so that it is compiled once and not for each type of item.
type listing struct {
	items []int
	view  func(int) any
	// brief is view without the figures that cost something to get. It is used
	// wherever it has all that is asked for.
	brief func(int) any
	// depth, if not nil, is likewise a view with only the figures that scripts ask for most.
	depth func(int) any
	// name, if not nil, spares filtering and sorting by name even the brief view.
	name func(int) string
	// narrow, if not nil, hears which items will be shown, before they are.
	narrow func([]int)
}

func indexes(count int) []int {
	all := make([]int, count)
	for i := range all {
		all[i] = i
	}
	return all
}

// list answers with a collection, filtered, sorted and paged as the query says.
func list[T, V any](c *call, items []T, view func(T) V) error {
	at := func(i int) any { return view(items[i]) }
	return (&listing{items: indexes(len(items)), view: at, brief: at}).serve(c)
}

func itself[T any](item T) T { return item }

func (l *listing) serve(c *call) error {
	if c.backendFailure != nil { // the list may lack some vhosts
		return errSilentBackend
	}
	total := len(l.items)
	if err := l.filter(c); err != nil {
		return err
	}
	l.sort(c)
	if !c.query.Has("page") {
		return l.write(c, "", "")
	}
	page, err := strconv.Atoi(c.query.Get("page"))
	size := defaultPageSize
	if err == nil && c.query.Has("page_size") {
		size, err = strconv.Atoi(c.query.Get("page_size"))
	}
	if err != nil {
		return badRequest("page and page_size must be whole numbers")
	}
	if page < 1 || size < 1 || size > maxPageSize {
		return &failure{http.StatusBadRequest, "invalid_pagination_parameters", fmt.Sprintf("page starts at 1, and page_size is from 1 to %d", maxPageSize)}
	}
	filtered := len(l.items)
	pages := (filtered + size - 1) / size
	if page > max(pages, 1) {
		return &failure{http.StatusBadRequest, "page_out_of_range", fmt.Sprintf("Page out of range, page: %d page size: %d, len: %d", page, size, filtered)}
	}
	l.items = l.items[(page-1)*size : min(page*size, filtered)]
	return l.write(c, fmt.Sprintf(`{"total_count":%d,"filtered_count":%d,"item_count":%d,"page":%d,"page_size":%d,"page_count":%d,"items":`,
		total, filtered, len(l.items), page, size, pages), "}")
}

func (l *listing) filter(c *call) error {
	wanted := c.query.Get("name")
	if wanted == "" {
		return nil
	}
	lower := strings.ToLower(wanted)
	match := func(name string) (bool, error) { return strings.Contains(strings.ToLower(name), lower), nil }
	if c.flag("use_regex") {
		compiled, err := pattern.Compile("(?i)" + wanted)
		if err != nil {
			return badRequest("%v", err)
		}
		match = compiled.Match
	}
	var kept []int
	began := time.Now()
	for _, item := range l.items {
		ok, err := match(l.nameOf(item))
		if err != nil || time.Since(began) > maxFilterTime {
			return badRequest("the name filter takes too long to match")
		}
		if ok {
			kept = append(kept, item)
		}
	}
	l.items = kept
	return nil
}

func (l *listing) nameOf(item int) string {
	if l.name != nil {
		return l.name(item)
	}
	return sortKeyAt(l.brief(item), "name").text
}

// viewFor returns the cheapest view that has all the wanted members.
func (l *listing) viewFor(wanted columns) func(int) any {
	if len(wanted) == 0 || len(l.items) == 0 {
		return l.view
	}
	for _, view := range []func(int) any{l.brief, l.depth} {
		if view != nil && wanted.areAllIn(view(l.items[0])) {
			return view
		}
	}
	return l.view
}

func (cs columns) areAllIn(view any) bool {
	for name := range cs {
		if _, ok := member(view, name); !ok {
			return false
		}
	}
	return true
}

// sort keeps equal items in the order that they came in, so pages do not overlap.
func (l *listing) sort(c *call) {
	if by := c.query.Get("sort"); by == "name" && l.name != nil {
		slices.SortStableFunc(l.items, func(a, b int) int { return strings.Compare(l.name(a), l.name(b)) })
	} else if by != "" {
		paths, wanted := strings.SplitN(by, ",", maxSortKeys+1), columns{}
		paths = paths[:min(len(paths), maxSortKeys)]
		for _, path := range paths {
			wanted.add(path)
		}
		view := l.viewFor(wanted)
		keys, order := make([]sortKey, 0, len(paths)*len(l.items)), indexes(len(l.items))
		for _, item := range l.items {
			v := view(item)
			for _, path := range paths {
				keys = append(keys, sortKeyAt(v, path))
			}
		}
		keysOf := func(i int) []sortKey { return keys[i*len(paths):][:len(paths)] }
		slices.SortStableFunc(order, func(a, b int) int { return slices.CompareFunc(keysOf(a), keysOf(b), sortKey.compare) })
		for i, from := range order {
			order[i] = l.items[from]
		}
		l.items = order
	}
	if c.flag("sort_reverse") {
		slices.Reverse(l.items)
	}
}

// write streams the items, so that a long list is never all in memory.
func (l *listing) write(c *call, before, after string) error {
	if l.narrow != nil {
		l.narrow(l.items)
	}
	wanted := c.columns()
	view := l.viewFor(wanted)
	if c.flag("disable_stats") && !c.flag("enable_queue_totals") {
		view = l.brief
	}
	c.w.Header().Set("Content-Type", "application/json")
	// A bufio.Writer keeps its first error, which a later write returns.
	out := bufio.NewWriterSize(c.w, 32<<10)
	encode := wanted.encoder(out)
	_, _ = out.WriteString(before + "[")
	for i, item := range l.items {
		if i > 0 {
			_ = out.WriteByte(',')
		}
		if encode(view(item)) != nil {
			panic(http.ErrAbortHandler) // the way to tell a client that a 200 is incomplete
		}
	}
	_, _ = out.WriteString("]" + after)
	_ = out.Flush()
	return nil
}
