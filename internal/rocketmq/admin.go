package rocketmq

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/reprise-mq/reprise/internal/periodic"
	"github.com/reprise-mq/reprise/internal/rocketmq/remoting"
)

// Admin inspects and sets up topics and groups. It is safe for concurrent use, and connects on demand.
type Admin struct{ client *client }

// NewAdmin fails only on a wrong Cluster.
func NewAdmin(cluster Cluster) (*Admin, error) {
	client, err := newClient(cluster, nil)
	if err != nil {
		return nil, err
	}
	return &Admin{client}, nil
}

// Close releases the connections.
func (a *Admin) Close() { a.client.wire.Close() }

// Brokers lists the running masters by name. Having none is an [ErrUnreachable].
func (a *Admin) Brokers(ctx context.Context) ([]Broker, error) { return a.client.brokers(ctx) }

// Version returns a broker's release, such as "5.3.3".
func (a *Admin) Version(ctx context.Context, broker Broker) (string, error) {
	info, err := decodeBody[struct {
		Table map[string]string `json:"table"`
	}](a.client.call(ctx, broker.Addr, remoting.Command{Code: requestRuntimeInfo}))
	return strings.ReplaceAll(strings.TrimPrefix(info.Table["brokerVersionDesc"], "V"), "_", "."), err
}

// Groups lists the consumer groups of all brokers, RocketMQ's own among them, sorted.
func (a *Admin) Groups(ctx context.Context) ([]string, error) {
	brokers, err := a.client.brokers(ctx)
	if err != nil {
		return nil, err
	}
	all := map[string]json.RawMessage{}
	for _, broker := range brokers {
		groups, err := a.groupsOn(ctx, broker)
		if err != nil {
			return nil, err
		}
		maps.Copy(all, groups)
	}
	return slices.Sorted(maps.Keys(all)), nil
}

// groupsOn reads the whole table, because asking a broker for one group creates it.
func (a *Admin) groupsOn(ctx context.Context, broker Broker) (map[string]json.RawMessage, error) {
	config, err := decodeBody[struct {
		Groups map[string]json.RawMessage `json:"subscriptionGroupTable"`
	}](a.client.call(ctx, broker.Addr, remoting.Command{Code: requestAllGroups}))
	return config.Groups, err
}

// DeadLetterGroups lists the groups that have a dead-letter topic, sorted. It asks only the name server.
func (a *Admin) DeadLetterGroups(ctx context.Context) ([]string, error) {
	all, err := decodeBody[struct {
		Topics []string `json:"topicList"`
	}](a.client.askNameServers(ctx, remoting.Command{Code: requestAllTopics}))
	var groups []string
	for _, topic := range all.Topics {
		if group, ok := strings.CutPrefix(topic, deadLetterPrefix); ok {
			groups = append(groups, group)
		}
	}
	slices.Sort(groups)
	return groups, err
}

// GroupExists never creates the group.
func (a *Admin) GroupExists(ctx context.Context, group string) (bool, error) {
	if exists, err := a.TopicExists(ctx, retryPrefix+group); exists || err != nil {
		return exists, err
	}
	groups, err := a.Groups(ctx)
	return slices.Contains(groups, group), err
}

// HasGroup is GroupExists for one broker.
func (a *Admin) HasGroup(ctx context.Context, broker Broker, group string) (bool, error) {
	groups, err := a.groupsOn(ctx, broker)
	if !IsWithheld(err) {
		return groups[group] != nil, err
	}
	// A broker makes the retry topic at the group's first heartbeat.
	placements, _ := a.client.lookUp(ctx, RetryTopic(group))
	if slices.ContainsFunc(placements, func(p Placement) bool { return p.Broker.Name == broker.Name }) {
		return true, nil
	}
	return false, err
}

// TopicExists reports whether a running broker has the topic.
func (a *Admin) TopicExists(ctx context.Context, topic string) (bool, error) {
	_, err := a.client.route(ctx, topic)
	if errors.Is(err, ErrNoTopic) {
		return false, nil
	}
	return err == nil, err
}

// Placements returns a topic's queues and permissions on each broker, or [ErrNoTopic].
func (a *Admin) Placements(ctx context.Context, topic string) ([]Placement, error) {
	return a.client.route(ctx, topic)
}

// MakeReadable lets consumers read a write-only topic, as dead-letter topics made before 4.9.2 are. If the
// broker refuses, the error gives the mqadmin command. [Consume] does this by itself for dead-letter topics.
func (a *Admin) MakeReadable(ctx context.Context, topic string) error {
	placements, err := a.client.route(ctx, topic)
	if err != nil {
		return err
	}
	for _, p := range placements {
		if p.Readable {
			continue
		}
		p.Readable = true
		// A read-only broker shows its topics as read-only too, and that must not be saved on this one.
		p.Writable = p.Writable || isDeadLetterTopic(topic)
		if err := a.SetPlacement(ctx, topic, p); err != nil {
			return fmt.Errorf("topic %s is not readable: %w", topic, err)
		}
	}
	return nil
}

// CreateTopic adds the topic to each broker that lacks it, and returns once it can be used.
func (a *Admin) CreateTopic(ctx context.Context, topic string, queues int) error {
	brokers, err := a.client.brokers(ctx)
	if err != nil {
		return err
	}
	existing, err := a.client.route(ctx, topic)
	if err != nil && !errors.Is(err, ErrNoTopic) {
		return err
	}
	for _, broker := range brokers {
		if slices.ContainsFunc(existing, func(p Placement) bool { return p.Broker == broker }) {
			continue
		}
		if err := a.SetPlacement(ctx, topic, Placement{broker, true, true, queues, queues}); err != nil {
			return fmt.Errorf("create topic %s: %w", topic, err)
		}
	}
	return nil
}

// SetPlacement creates or changes a topic on one broker, and waits until the name server shows it.
func (a *Admin) SetPlacement(ctx context.Context, topic string, p Placement) error {
	if err := CheckTopic(topic); err != nil {
		return err
	}
	if p.ReadQueues < 1 || p.WriteQueues < 1 {
		return fmt.Errorf("%w: a topic needs at least one queue", ErrInvalid)
	}
	perm := 0
	if p.Readable {
		perm |= permRead
	}
	if p.Writable {
		perm |= permWrite
	}
	_, err := a.client.call(ctx, p.Broker.Addr, remoting.Command{Code: requestUpsertTopic, Fields: remoting.Fields{
		"topic":           topic,
		"defaultTopic":    autoCreateTopic,
		"readQueueNums":   strconv.Itoa(p.ReadQueues),
		"writeQueueNums":  strconv.Itoa(p.WriteQueues),
		"perm":            strconv.Itoa(perm),
		"topicFilterType": "SINGLE_TAG",
		"order":           "false",
	}})
	if err != nil {
		args := fmt.Sprintf("-t '%s' -r %d -w %d -p %d", topic, p.ReadQueues, p.WriteQueues, perm)
		return fmt.Errorf("%w; or have an administrator run: %s", err, a.client.mqadmin("updateTopic", p.Broker, args))
	}
	// A broker that fails to announce a change does so with its next registration, within 30 seconds.
	ctx, cancel := context.WithTimeout(ctx, 45*time.Second)
	defer cancel()
	err = periodic.Backoff{First: 20 * time.Millisecond, Longest: 250 * time.Millisecond}.Retry(ctx, func() error {
		shown, err := a.client.lookUp(ctx, topic)
		if err == nil && !slices.Contains(shown, p) {
			return errors.New("the route is still the old one")
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("broker %s changed topic %s, but the name server does not show it: %w", p.Broker.Name, topic, err)
	}
	return nil
}

// CreateGroup adds the group, with default settings and its retry topic, to each broker that lacks it.
func (a *Admin) CreateGroup(ctx context.Context, group string) error {
	if err := CheckGroup(group); err != nil {
		return err
	}
	brokers, err := a.client.brokers(ctx)
	if err != nil {
		return err
	}
	for _, broker := range brokers {
		groups, err := a.groupsOn(ctx, broker)
		if err == nil && groups[group] == nil {
			_, err = a.client.call(ctx, broker.Addr, remoting.Command{Code: requestUpsertGroup, Body: fmt.Appendf(nil, `{"groupName":%q}`, group)})
		}
		if err != nil {
			return fmt.Errorf("create group %s: %w", group, err)
		}
	}
	return a.CreateTopic(ctx, retryPrefix+group, 1)
}
