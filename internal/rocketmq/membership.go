package rocketmq

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/reprise-mq/reprise/internal/rocketmq/remoting"
)

const memberMark = "@reprise-"

// newMemberID is unique, and shows other Reprise consumers in the group which topic this one reads.
func newMemberID(topic string) string {
	host, _ := os.Hostname() // only a hint for people reading the broker's list
	return host + topicMark(topic) + rand.Text()[:12]
}

func isOutsider(member string) bool { return !strings.Contains(member, memberMark) }

func topicMark(topic string) string {
	return fmt.Sprintf("%s%08x-", memberMark, crc32.ChecksumIEEE([]byte(topic)))
}

// readersOf leaves out Reprise consumers of other topics. Counting them, as Apache's clients would, leaves
// their share of this topic's queues unread.
func readersOf(topic string, members []string) []string {
	mark := topicMark(topic)
	return slices.DeleteFunc(slices.Clone(members), func(id string) bool {
		return !isOutsider(id) && !strings.Contains(id, mark)
	})
}

// share divides sorted queues among sorted members as Apache's clients do by default, so that a group can
// hold both kinds while it moves over.
func share(queues []queue, members []string, self string) []queue {
	index := slices.Index(members, self)
	each, extra := len(queues)/len(members), len(queues)%len(members)
	start := func(i int) int { return i*each + min(i, extra) }
	return queues[start(index):start(index+1)]
}

// checkSubscription has the topic's brokers, or all while it has none, judge the credentials and the filter.
// One broker that is down does not hold up the rest.
func (c *consumer) checkSubscription(ctx context.Context, placements []Placement) error {
	brokers := brokersOf(placements)
	if len(brokers) == 0 {
		var err error
		if brokers, err = c.client.brokers(ctx); err != nil {
			return err
		}
	}
	body, err := json.Marshal(struct {
		ID     string `json:"clientId"`
		Group  string `json:"group"`
		Filter filter `json:"subscriptionData"`
	}{c.id, c.group, c.filter})
	if err != nil {
		return err
	}
	results := onEach(ctx, brokers, func(ctx context.Context, i int) error {
		response, err := c.client.call(ctx, brokers[i].Addr, remoting.Command{Code: requestCheckFilter, Body: body})
		switch {
		case response.Code == statusBadSubscription:
			return fmt.Errorf("SQL92 filter %q: %w", c.sub.SQL, err)
		case strings.Contains(response.Remark, "does not support consumer to filter"):
			return fmt.Errorf("%w: broker %s has SQL92 filters turned off; set enablePropertyFilter=true in its broker.conf, or filter by tag",
				ErrInvalid, brokers[i].Name)
		}
		return err
	})
	return verdictOf(results)
}

// verdictOf sums up the brokers' answers to a check: any refusal stands, and otherwise one success is enough.
func verdictOf(results []error) error {
	if i := slices.IndexFunc(results, isRefusal); i >= 0 {
		return results[i]
	}
	if slices.Contains(results, nil) {
		return nil
	}
	return results[0]
}

// members returns the group's sorted members, us among them, from the first broker that lists us. If
// announce is set, every broker gets a heartbeat first.
func (c *consumer) members(ctx context.Context, placements []Placement, announce bool) ([]string, error) {
	brokers := brokersOf(placements)
	lists := make([][]string, len(brokers))
	results := onEach(ctx, brokers, func(ctx context.Context, i int) (err error) {
		if !announce {
			if lists[i], err = c.membersOn(ctx, brokers[i]); !errors.Is(err, ErrNoGroup) {
				return err
			}
		}
		if err := c.heartbeat(ctx, brokers[i]); err != nil {
			return err
		}
		lists[i], err = c.membersOn(ctx, brokers[i])
		return err
	})
	if i := slices.Index(results, nil); i >= 0 {
		return lists[i], nil
	}
	return nil, cmp.Or(results...)
}

func (c *consumer) membersOn(ctx context.Context, broker Broker) ([]string, error) {
	members, err := c.client.members(ctx, broker, c.group)
	if err != nil {
		return nil, err
	}
	// A broker that may not create the group still answers the heartbeat with success.
	if !slices.Contains(members, c.id) {
		return nil, fmt.Errorf("%w: broker %s does not know %s; create it with: %s",
			ErrNoGroup, broker.Name, c.group, c.client.mqadmin("updateSubGroup", broker, "-g '"+c.group+"'"))
	}
	return members, nil
}

// members returns the sorted IDs of a group's consumers that are connected to a broker.
func (c *client) members(ctx context.Context, broker Broker, group string) ([]string, error) {
	request := remoting.Command{Code: requestGroupMembers, Fields: remoting.Fields{"consumerGroup": group}}
	response, err := c.call(ctx, broker.Addr, request)
	if response.Code == statusSystemError && strings.Contains(response.Remark, "no consumer for this group") {
		return nil, nil
	}
	// A proxy fails on a group that it has never seen.
	if response.Code == statusSystemError {
		if online, err := c.online(ctx, broker, group); err == nil && len(online.Members) == 0 {
			return nil, nil
		}
	}
	list, err := decodeBody[struct {
		IDs []string `json:"consumerIdList"`
	}](response, err)
	slices.Sort(list.IDs)
	return slices.Compact(list.IDs), err // after a reconnect a member can be listed once per connection
}

// leave gives up our queues and our place among the members. A broker that does not hear of it drops us once
// our heartbeats are overdue.
func (c *consumer) leave(ctx context.Context, brokers []Broker) {
	c.own(ctx, c.sub.Topic, nil)
	c.own(ctx, retryPrefix+c.group, nil)
	onEach(ctx, brokers, func(ctx context.Context, i int) error {
		request := remoting.Command{Code: requestLeave, Fields: remoting.Fields{"clientID": c.id, "consumerGroup": c.group}}
		_, err := c.client.call(ctx, brokers[i].Addr, request)
		return err
	})
}

func (c *consumer) heartbeat(ctx context.Context, broker Broker) error {
	type consumerData struct {
		Group   string   `json:"groupName"`
		Type    string   `json:"consumeType"`
		Model   string   `json:"messageModel"`
		From    string   `json:"consumeFromWhere"`
		Filters []filter `json:"subscriptionDataSet"`
	}
	data := consumerData{c.group, "CONSUME_PASSIVELY", "CLUSTERING", "CONSUME_FROM_LAST_OFFSET", []filter{c.filter, everything(retryPrefix + c.group)}}
	if c.sub.FromFirst {
		data.From = "CONSUME_FROM_FIRST_OFFSET"
	}
	body, err := json.Marshal(struct {
		ID        string         `json:"clientID"`
		Consumers []consumerData `json:"consumerDataSet"`
	}{c.id, []consumerData{data}})
	if err != nil {
		return err
	}
	_, err = c.client.call(ctx, broker.Addr, remoting.Command{Code: requestHeartbeat, Body: body})
	return err
}

// brokersOf names each broker once, in the order of the placements.
func brokersOf(placements []Placement) []Broker {
	var brokers []Broker
	for _, p := range placements {
		if !slices.Contains(brokers, p.Broker) {
			brokers = append(brokers, p.Broker)
		}
	}
	return brokers
}

// onEach runs a short exchange with all brokers at once, and returns each one's result.
func onEach(ctx context.Context, brokers []Broker, exchange func(ctx context.Context, index int) error) []error {
	ctx, cancel := context.WithTimeout(ctx, controlTimeout)
	defer cancel()
	results := make([]error, len(brokers))
	var running sync.WaitGroup
	for i := range brokers {
		running.Go(func() { results[i] = exchange(ctx, i) })
	}
	running.Wait()
	return results
}
