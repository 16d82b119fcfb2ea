package doctor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/reprise-mq/reprise/internal/config"
	"github.com/reprise-mq/reprise/internal/intake/source"
	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/internal/view"
)

// cluster is RocketMQ once it has answered.
type cluster struct {
	admin   *rocketmq.Admin
	brokers []rocketmq.Broker
	// settings are each broker's, or nil where they may not be read.
	settings []map[string]string
	// known has, for each route that has run, when each broker of its source last answered.
	known map[string]map[string]time.Time
}

func checkRocketMQ(ctx context.Context, cfg *config.Config, stored []storedRoute) (findings []Finding) {
	for _, name := range slices.Sorted(maps.Keys(cfg.Clusters)) {
		for _, finding := range checkCluster(ctx, cfg.Clusters[name].Cluster, cfg.RoutesOn(name), stored) {
			if name != "" {
				finding.Detail = "cluster " + name + ": " + finding.Detail
			}
			findings = append(findings, finding)
		}
	}
	return findings
}

func checkCluster(ctx context.Context, settings rocketmq.Cluster, routes []config.Route, stored []storedRoute) []Finding {
	const c = check("rocketmq")
	if len(settings.NameServers) == 0 {
		return []Finding{c.ok("no name server is set, and no route needs one")}
	}
	admin, err := rocketmq.NewAdmin(settings)
	if err != nil {
		return []Finding{c.fail(err.Error(), "correct the RocketMQ settings")}
	}
	defer admin.Close()
	k := &cluster{admin: admin, known: map[string]map[string]time.Time{}}
	for _, r := range stored {
		k.known[r.Name] = r.brokers
	}
	findings := k.connect(ctx, settings)
	if slices.ContainsFunc(findings, isFailure) {
		return findings
	}
	return append(findings, eachRoute(ctx, routes, k.checkRoute)...)
}

func (k *cluster) connect(ctx context.Context, settings rocketmq.Cluster) []Finding {
	ctx, cancel := context.WithTimeout(ctx, 2*checkTimeout)
	defer cancel()
	var err error
	if k.brokers, err = k.admin.Brokers(ctx); err != nil {
		return []Finding{check("rocketmq").fail(err.Error(), "start the name server and a broker, or correct ROCKETMQ_NAMESRV and the TLS settings")}
	}
	var (
		findings = make([]Finding, len(settings.NameServers)+len(k.brokers))
		running  sync.WaitGroup
	)
	for i, address := range settings.NameServers {
		running.Go(func() { findings[i] = checkNameServer(ctx, settings, address) })
	}
	k.settings = make([]map[string]string, len(k.brokers))
	for i := range k.brokers {
		running.Go(func() { findings[len(settings.NameServers)+i] = k.checkBroker(ctx, i) })
	}
	running.Wait()
	return findings
}

// checkNameServer only warns, since another one has answered.
func checkNameServer(ctx context.Context, settings rocketmq.Cluster, address string) Finding {
	const c = check("rocketmq.nameserver")
	settings.NameServers = []string{address}
	admin, err := rocketmq.NewAdmin(settings)
	if err == nil {
		defer admin.Close()
		_, err = admin.Brokers(ctx)
	}
	if err != nil {
		return c.warn(err.Error(), "start "+address+" and add it to each broker's namesrvAddr, or take it out of ROCKETMQ_NAMESRV")
	}
	return c.ok("%s answers", address)
}

func (k *cluster) checkBroker(ctx context.Context, i int) Finding {
	const c = check("rocketmq.broker")
	broker := k.brokers[i]
	var err error
	k.settings[i], err = k.admin.Settings(ctx, broker)
	if errors.Is(err, rocketmq.ErrNotServed) {
		return c.ok("%s is behind the proxy at %s, which does not show its settings", broker.Name, broker.Addr)
	}
	if errors.Is(err, rocketmq.ErrDenied) {
		// An account need not be an administrator, so ask something that any account may.
		if err = k.admin.CheckSubscription(ctx, rocketmq.Subscription{Topic: "reprise-doctor", Group: "reprise-doctor"}); err == nil {
			return c.ok("%s at %s takes the credentials; only an administrator may read its settings", broker.Name, broker.Addr)
		}
	}
	switch settings := k.settings[i]; {
	case err != nil:
		return c.failRocketMQ(err)
	case settings["flushDiskType"] == "ASYNC_FLUSH" && settings["brokerRole"] != "SYNC_MASTER":
		return c.warn(broker.Name+" confirms a message before it is on disk or on a replica, so a power failure can lose it",
			"set flushDiskType=SYNC_FLUSH in its broker.conf, or replicate synchronously")
	}
	return c.ok("%s at %s answers", broker.Name, broker.Addr)
}

func (c check) failRocketMQ(err error) Finding {
	switch {
	case errors.Is(err, rocketmq.ErrDenied):
		return c.fail(err.Error(), "correct the access key and the secret key, and give that account SUB on the route's topics and groups")
	case errors.Is(err, rocketmq.ErrInvalid):
		return c.fail(err.Error(), "correct the route's source")
	}
	return c.fail(err.Error(), "start the broker, or set its brokerIP1 to an address that this machine can reach")
}

func (k *cluster) checkRoute(ctx context.Context, r config.Route) (findings []Finding) {
	if r.Consume != nil {
		findings = append(findings, k.checkSubscription(ctx, *r.Consume), k.checkOwnGroup(ctx, r.Consume.Group))
	}
	if r.DeadLetters != nil {
		findings = k.checkDrain(ctx, r)
	}
	if (r.Consume != nil || r.DeadLetters != nil) && !slices.ContainsFunc(findings, isFailure) {
		findings = append(findings, k.checkHealth(ctx, r)...)
	}
	if r.HandBack != nil && !r.HandBack.Origin {
		findings = append(findings, k.checkHandBack(ctx, r.HandBack.Group))
	}
	if r.Topic != "" {
		findings = append(findings, k.checkRepublish(ctx, r.Topic))
	}
	return findings
}

func isFailure(f Finding) bool { return f.Status == Failed }

func (k *cluster) checkHealth(ctx context.Context, r config.Route) (findings []Finding) {
	const c = check("source.health")
	reading := source.Reading{Consume: r.Consume, DeadLetters: (*source.DeadLetters)(r.DeadLetters)}
	health := source.Examine(ctx, k.admin, reading, k.known[r.Spec.Name])
	fixes := map[string]string{
		view.TroubleSource:   "bring that broker back, or do as the error says",
		view.TroubleExpiring: "start a bridge for the route, or raise the broker's fileReservedTime",
	}
	for _, trouble := range health.Troubles {
		findings = append(findings, c.fail(trouble.Detail, fixes[trouble.Kind]))
	}
	switch {
	case findings != nil:
		return findings
	case health.OldestUnread.IsZero():
		return []Finding{c.ok("every broker answers; unread messages: %d", health.Lag)}
	}
	return []Finding{c.ok("every broker answers; unread messages: %d, the oldest for %s",
		health.Lag, time.Since(health.OldestUnread).Round(time.Second))}
}

// createCommand has the number of queues that mqadmin gives by default.
func (k *cluster) createCommand(topic string) string {
	return k.admin.TopicCommand(topic, rocketmq.Placement{Broker: k.brokers[0], ReadQueues: 8, WriteQueues: 8})
}

// checkSubscription reads the group's offsets, which takes the same rights as consuming.
func (k *cluster) checkSubscription(ctx context.Context, sub rocketmq.Subscription) Finding {
	const c = check("source.topic")
	placements, err := k.admin.Placements(ctx, sub.Topic)
	if errors.Is(err, rocketmq.ErrNoTopic) {
		return c.fail("there is no topic "+sub.Topic, "correct the name, with any namespace, or run: "+k.createCommand(sub.Topic))
	}
	if i := slices.IndexFunc(placements, func(p rocketmq.Placement) bool { return !p.Readable }); i >= 0 {
		return c.fail(fmt.Sprintf("topic %s is not readable on %s", sub.Topic, placements[i].Broker.Name), k.admin.TopicCommand(sub.Topic, placements[i]))
	}
	if err == nil {
		err = k.admin.CheckSubscription(ctx, sub)
	}
	if err != nil {
		return c.failRocketMQ(err)
	}
	if err := k.admin.CheckOffsets(ctx, sub); err != nil {
		return c.failRocketMQ(err)
	}
	return c.ok("group %s may read %s", sub.Group, sub.Topic)
}

// checkOwnGroup is for a group that Reprise consumes as.
func (k *cluster) checkOwnGroup(ctx context.Context, group string) Finding {
	const c = check("source.group")
	var lacking []int
	for i, broker := range k.brokers {
		has, err := k.admin.HasGroup(ctx, broker, group)
		if err != nil && !rocketmq.IsWithheld(err) {
			return c.failRocketMQ(err)
		}
		if !has {
			lacking = append(lacking, i)
		}
	}
	if lacking == nil {
		return c.ok("group %s exists", group)
	}
	return k.checkCreated(c, lacking, "group "+group, "autoCreateSubscriptionGroup",
		func(broker rocketmq.Broker) string { return k.admin.GroupCommand(broker, group) })
}

// checkCreated judges something that some brokers lack by whether they create it at its first use.
func (k *cluster) checkCreated(c check, lacking []int, what, setting string, command func(rocketmq.Broker) string) Finding {
	for _, i := range lacking {
		switch broker := k.brokers[i]; k.settings[i][setting] {
		case "false":
			return c.fail(fmt.Sprintf("there is no %s on %s, which has %s off", what, broker.Name, setting), command(broker))
		case "":
			return c.warn(fmt.Sprintf("%s was not found on %s, and this account cannot see whether brokers create it", what, broker.Name),
				"unless "+setting+" is on: "+command(broker))
		}
	}
	return c.ok("%s will be created at its first use", what)
}

func (k *cluster) checkDrain(ctx context.Context, r config.Route) (findings []Finding) {
	const c = check("source.dead_letters")
	from := source.DeadLetters(*r.DeadLetters)
	groups, err := from.Current(ctx, k.admin)
	switch {
	case errors.Is(err, rocketmq.ErrNotServed):
		return []Finding{c.fail(err.Error(), "write groups: [G, H] in place of the pattern")}
	case err != nil:
		return []Finding{c.failRocketMQ(err)}
	case len(groups) == 0:
		return []Finding{c.warn("no group that matches "+from.Pattern+" has dead letters yet", "if one should, correct the pattern, with any namespace")}
	}
	for _, group := range groups {
		drain := from.Subscription(group)
		if exists, err := k.admin.TopicExists(ctx, drain.Topic); exists || err != nil || from.Topic != "" {
			findings = append(findings, k.checkSubscription(ctx, drain))
		} else {
			findings = append(findings, k.checkQuietGroup(ctx, c, group))
		}
		findings = append(findings, k.checkOwnGroup(ctx, drain.Group))
		if r.HandBack != nil && r.HandBack.Origin {
			findings = append(findings, k.checkHandBack(ctx, group))
		}
	}
	return findings
}

func (k *cluster) checkQuietGroup(ctx context.Context, c check, group string) Finding {
	const fix = "correct the name, with any namespace, or start one of its consumers once"
	switch exists, err := k.admin.GroupExists(ctx, group); {
	case exists:
		return c.ok("group %s has no dead letters yet", group)
	case rocketmq.IsWithheld(err):
		return c.warn("group "+group+" has no retry topic, and this account or proxy may not list groups", fix)
	case err != nil:
		return c.failRocketMQ(err)
	}
	return c.fail("there is no consumer group "+group, fix)
}

func (k *cluster) checkHandBack(ctx context.Context, group string) Finding {
	const c = check("target.group")
	return k.checkWritable(ctx, c, rocketmq.RetryTopic(group), c.fail("group "+group+" has no retry topic, so nothing can be handed back to it",
		"correct the name, or start one of its consumers once; for pull and broadcast consumers, "+rocketmq.UseInstead))
}

func (k *cluster) checkRepublish(ctx context.Context, topic string) Finding {
	const c = check("target.topic")
	ifMissing := k.checkCreated(c, []int{0}, "topic "+topic, "autoCreateTopicEnable",
		func(rocketmq.Broker) string { return k.createCommand(topic) })
	if ifMissing.Status == OK {
		ifMissing = c.warn("there is no topic "+topic+" yet, so nobody reads it", "correct the name, with any namespace, or run: "+k.createCommand(topic))
	}
	return k.checkWritable(ctx, c, topic, ifMissing)
}

func (k *cluster) checkWritable(ctx context.Context, c check, topic string, ifMissing Finding) Finding {
	switch placements, err := k.admin.Placements(ctx, topic); {
	case errors.Is(err, rocketmq.ErrNoTopic):
		return ifMissing
	case err != nil:
		return c.failRocketMQ(err)
	case !slices.ContainsFunc(placements, func(p rocketmq.Placement) bool { return p.Writable }):
		return c.fail("topic "+topic+" is read-only", k.admin.TopicCommand(topic, placements[0]))
	}
	return c.ok("topic %s is writable", topic)
}
