package route

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
)

// Patterns select routes by name. In each, * stands for any text. Nil selects every route.
type Patterns []string

// Match reports whether the route is selected.
func (p Patterns) Match(name string) bool {
	return p == nil || slices.ContainsFunc(p, func(pattern string) bool {
		matched, _ := path.Match(pattern, name) // * is the only special character that Validate lets in
		return matched
	})
}

// Covers reports whether every route that others select, now or later, is selected by p too.
func (p Patterns) Covers(others Patterns) bool {
	return p == nil || others != nil && !slices.ContainsFunc(others, func(other string) bool { return !p.Match(other) })
}

// Validate refuses an empty list, which someone could mean as none or as all.
func (p Patterns) Validate() error {
	if p != nil && len(p) == 0 {
		return errors.New("routes is empty: name at least one, or leave routes out for all of them")
	}
	for _, pattern := range p {
		if !namePattern.MatchString(strings.ReplaceAll(pattern, "*", "x")) {
			return fmt.Errorf(`%q is neither a route's name nor a pattern such as "shop-*"`, pattern)
		}
	}
	return nil
}
