// Package glob finds what applies to a tool among things that name tools, at
// a cost that does not depend on those that name others.
package glob

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// An Index maps tool names and globs, as path.Match reads them, to numbered items.
type Index struct {
	exact map[string][]int
	globs []entry
}

type entry struct {
	pattern string
	item    int
}

// IsGlob reports whether pattern can match more than one name.
func IsGlob(pattern string) bool { return strings.ContainsAny(pattern, `*?[\`) }

// Match reports whether a valid pattern matches name.
func Match(pattern, name string) bool {
	ok, _ := path.Match(pattern, name)
	return ok
}

// Add files an item under patterns.
func (x *Index) Add(item int, patterns []string) error {
	for _, pattern := range patterns {
		if _, err := path.Match(pattern, ""); err != nil || pattern == "" {
			return fmt.Errorf("%q is not a tool name or a glob such as \"get_*\"", pattern)
		}
		if IsGlob(pattern) {
			x.globs = append(x.globs, entry{pattern, item})
			continue
		}
		if x.exact == nil {
			x.exact = map[string][]int{}
		}
		x.exact[pattern] = append(x.exact[pattern], item)
	}
	return nil
}

// Find returns the items that are filed under a pattern that matches name, in order.
func (x *Index) Find(name string) []int {
	found := slices.Clone(x.exact[name])
	for _, g := range x.globs {
		if Match(g.pattern, name) {
			found = append(found, g.item)
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}

// Select returns those of items whose number Find gives.
func Select[T any](x *Index, name string, items []T) (selected []T) {
	for _, i := range x.Find(name) {
		selected = append(selected, items[i])
	}
	return selected
}
