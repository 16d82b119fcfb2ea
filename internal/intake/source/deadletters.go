package source

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/reprise-mq/reprise/internal/delivery"
	"github.com/reprise-mq/reprise/internal/delivery/target"
	"github.com/reprise-mq/reprise/internal/intake"
	"github.com/reprise-mq/reprise/internal/periodic"
	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/store"
)

const (
	drainSuffix = "-reprise-drain"
	// discoveryInterval is how often a pattern is matched against the name server's topics.
	discoveryInterval = 5 * time.Second
	// refusalPause is how long a matched group is left alone after the broker refused to let us read it.
	refusalPause = time.Minute
)

// DeadLetters names the consumer groups whose dead letters a route takes: either
// Groups, or a Pattern in which * stands for any text.
type DeadLetters struct {
	Groups  []string
	Pattern string
	// Topic, if set, is where a cloud saves the dead letters of the one group.
	Topic string
}

// Drains reports whether the group is among them. A pattern never matches Reprise's own groups.
func (d DeadLetters) Drains(group string) bool {
	matched, _ := path.Match(d.Pattern, group) // a malformed pattern matches nothing
	return slices.Contains(d.Groups, group) || matched && !strings.HasSuffix(group, drainSuffix)
}

// DrainedBy reports whether a route takes the group's dead letters.
func DrainedBy(spec route.Spec, group string) bool {
	return slices.ContainsFunc(spec.Reads.DeadLettersOf, func(pattern string) bool { return DeadLetters{Pattern: pattern}.Drains(group) })
}

// Subscription is how a group's dead letters are read.
func (d DeadLetters) Subscription(group string) rocketmq.Subscription {
	if d.Topic != "" {
		return rocketmq.Subscription{Topic: d.Topic, Group: DrainGroup(group), FromFirst: true, DeadLettersOf: group}
	}
	return rocketmq.Subscription{Topic: rocketmq.DeadLetterTopic(group), Group: DrainGroup(group), FromFirst: true}
}

// Current lists the groups. Those of a pattern are the ones that have a dead-letter topic by now.
func (d DeadLetters) Current(ctx context.Context, admin *rocketmq.Admin) ([]string, error) {
	if d.Pattern == "" {
		return d.Groups, nil
	}
	groups, err := admin.DeadLetterGroups(ctx)
	if errors.Is(err, rocketmq.ErrNotServed) {
		return nil, fmt.Errorf("a proxy does not list topics, so nothing can match the pattern %s; "+
			"name the groups, or give Reprise the name servers' addresses: %w", d.Pattern, err)
	}
	return slices.DeleteFunc(groups, func(group string) bool { return !d.Drains(group) }), err
}

// DrainGroup names the consumer group as which Reprise reads a group's dead letters. It begins
// with the group's name, and so shares its namespace. Brokers keep offsets under it, so its form is frozen.
func DrainGroup(group string) string {
	const longest, kept = 100, 80
	if len(group) > longest {
		group = fmt.Sprintf("%s-%.8x", group[:kept], sha256.Sum256([]byte(group)))
	}
	return group + drainSuffix
}

// Drain stores the groups' dead letters, from the oldest that the broker has, until ctx ends.
// It returns an error if the broker refuses a named group; a matched one is logged and tried again.
func Drain(ctx context.Context, cluster rocketmq.Cluster, from DeadLetters, in *intake.Intake, r *delivery.Route) error {
	drain := func(ctx context.Context, group string) error {
		sub := from.Subscription(group)
		err := rocketmq.Consume(ctx, cluster, sub, rocketmq.Handlers{
			Queue: func(ctx context.Context, name string) rocketmq.BatchHandler {
				return keepingOrder(ctx, r, route.Queue{Name: name}, func(messages []rocketmq.Message) error {
					return acceptDeadLetters(ctx, in, r, group, route.Queue{Name: name}, messages)
				})
			},
		})
		if err != nil {
			return fmt.Errorf("drain the dead letters of %s: %w", group, err)
		}
		return nil
	}
	if from.Pattern != "" {
		return discover(ctx, cluster, from, drain)
	}
	drains, ctx := errgroup.WithContext(ctx)
	for _, group := range from.Groups {
		drains.Go(func() error { return drain(ctx, group) })
	}
	return drains.Wait()
}

// discover drains each matching group from the time that it has a dead-letter topic.
func discover(ctx context.Context, cluster rocketmq.Cluster, from DeadLetters, drain func(context.Context, string) error) error {
	admin, err := rocketmq.NewAdmin(cluster)
	if err != nil {
		return err
	}
	defer admin.Close()
	var drains sync.WaitGroup
	defer drains.Wait()
	started := map[string]bool{}
	for failing := false; ; {
		groups, err := from.Current(ctx, admin)
		if err != nil && !failing && ctx.Err() == nil {
			slog.Warn("cannot list dead-letter topics; still trying", "pattern", from.Pattern, "error", err)
		}
		failing = err != nil
		for _, group := range groups {
			if started[group] {
				continue
			}
			started[group] = true
			slog.Info("draining dead letters", "pattern", from.Pattern, "group", group)
			drains.Go(func() {
				for err := drain(ctx, group); err != nil; err = drain(ctx, group) {
					slog.Error("a group's dead letters are not being drained", "error", err)
					if !periodic.Sleep(ctx, refusalPause) {
						return
					}
				}
			})
		}
		if !periodic.Sleep(ctx, discoveryInterval) {
			return nil
		}
	}
}

// keepingOrder has each batch with an ordered message wait until the last such batch has been accepted.
func keepingOrder(ctx context.Context, r *delivery.Route, queue route.Queue, accept func([]rocketmq.Message) error) rocketmq.BatchHandler {
	last := make(chan struct{})
	close(last)
	return func(messages []rocketmq.Message) func() error {
		if !slices.ContainsFunc(messages, func(m rocketmq.Message) bool { return r.Order.KeyOf(new(Plain(m)), queue) != "" }) {
			return func() error { return accept(messages) }
		}
		previous, accepted := last, make(chan struct{})
		last = accepted
		return func() error {
			select {
			case <-previous:
			case <-ctx.Done():
				return ctx.Err()
			}
			err := accept(messages)
			if err == nil {
				close(accepted)
			}
			return err
		}
	}
}

func acceptDeadLetters(
	ctx context.Context, in *intake.Intake, r *delivery.Route, group string, queue route.Queue, messages []rocketmq.Message,
) error {
	var (
		failures []intake.Failure
		returns  []intake.Return
	)
	reports := make([]store.ErrorReport, len(messages))
	for i, m := range messages {
		reports[i] = intake.ErrorReportOf(group, new(Plain(m)), fmt.Sprintf("%s\nThis was delivery %d. "+
			"Look for the message ID in that consumer's log.", store.NoReason(group), max(m.Deliveries, 1)))
	}
	if err := in.FillInErrors(ctx, reports); err != nil {
		return err
	}
	for i, m := range messages {
		f := intake.Failure{Message: Plain(m), Member: m.Origin, Scope: group, Queue: queue,
			Deliveries: m.Deliveries, Error: reports[i].Error}
		f.Message.Properties = target.FromGroup(group, m.Properties)
		stamp, handedBack := target.StampOf(r.Name, group, m)
		switch {
		case m.Damage != "":
			f.Park, f.Error = route.Undecodable, m.Damage
		case handedBack && m.Bounced(int(stamp.Attempt)-1):
			f.Park, f.Error = route.Bounced, fmt.Sprintf("the broker bounced the hand-back, so no consumer in group %s saw it\n"+
				"It does so when an orderly consumer has just started or crashed. Redrive it again.", group)
		case !handedBack && target.Republished(r.Name, m):
			f.Park, f.Error = route.Permanent, fmt.Sprintf("a consumer in group %s failed it after this route had republished it\n"+
				"Republishing it again would loop, so that is left to a redrive.", group)
			if r.Dedupe.Key != "" {
				// Republishing marked its business key done, and under that key it would be dropped.
				f.Scope += " " + m.Origin
			}
		}
		if handedBack {
			returns = append(returns, intake.Return{Failure: f, Stamp: stamp})
		} else {
			f.Way = store.Drained
			failures = append(failures, f)
		}
	}
	if _, err := in.Accept(ctx, r, failures); err != nil {
		return err
	}
	if err := in.Return(ctx, r, returns); err != nil {
		return err
	}
	return in.JoinReports(ctx, reports)
}
