package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/reprise-mq/reprise/internal/intake/source"
	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/store"
)

// destination is a route that rows can go to.
type destination struct {
	route.Spec
	policies map[string]int32
}

// destinations chooses each row's route.
type destinations struct {
	routes []*destination
	// chosen is the route that was asked for, and origin is where its first row came from.
	chosen, origin string
}

func loadDestinations(ctx context.Context, s *store.Store, chosen string) (*destinations, error) {
	routes, err := s.Routes(ctx)
	if err != nil {
		return nil, err
	}
	d := &destinations{chosen: chosen}
	for _, r := range routes {
		policies, err := s.PolicyIDs(ctx, r.Name)
		if err != nil {
			return nil, err
		}
		d.routes = append(d.routes, &destination{r.Spec, policies})
	}
	return d, nil
}

func (d *destinations) of(r *row) (*destination, error) {
	if r.Message.ID == "" {
		return nil, errors.New("it has no message ID")
	}
	if r.group != "" && d.chosen == "" {
		return d.readerOf(r.group)
	}
	name := cmp.Or(d.chosen, r.Message.Route)
	i := slices.IndexFunc(d.routes, func(to *destination) bool { return to.Name == name })
	if i < 0 {
		return nil, fmt.Errorf("there is no route %q here: add it to the configuration, or choose another route for the import", name)
	}
	to, origin := d.routes[i], "route "+r.Message.Route
	if r.group != "" {
		origin = "group " + r.group
	}
	if d.chosen == "" || r.group != "" && to.reads(r.group) {
		return to, nil
	}
	// One message that failed in two places would otherwise reach the chosen route's target twice.
	if d.origin = cmp.Or(d.origin, origin); d.origin != origin {
		return nil, fmt.Errorf("it is from %s, and rows before it from %s: when you choose the route, import a file for each", origin, d.origin)
	}
	return to, nil
}

func (d *destinations) readerOf(group string) (*destination, error) {
	var reader *destination
	for _, to := range d.routes {
		switch {
		case !to.reads(group):
		case reader != nil:
			return nil, fmt.Errorf("routes %s and %s both read group %s: choose the route for the import", reader.Name, to.Name, group)
		default:
			reader = to
		}
	}
	if reader == nil {
		return nil, fmt.Errorf("no route reads group %s: choose the route for the import", group)
	}
	return reader, nil
}

// reads reports whether the route consumes as the group, or drains its dead letters.
func (to *destination) reads(group string) bool {
	return to.Reads.Group == group || source.DrainedBy(to.Spec, group)
}
