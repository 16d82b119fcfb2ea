package rocketmq

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/reprise-mq/reprise/internal/rocketmq/remoting"
)

const (
	// requestTimeout bounds every request, whatever the caller's context allows.
	requestTimeout = 30 * time.Second
	// secondOpinion is how long the other name servers get once one has said that a topic does not exist.
	secondOpinion = 500 * time.Millisecond
	// controlTimeout bounds the small requests that a healthy server answers at once.
	controlTimeout = 5 * time.Second
)

// client makes the requests that consumers, senders and admins share.
type client struct {
	nameServers []string
	wire        *remoting.Client
}

func newClient(cluster Cluster, serve func(remoting.Command) []byte) (*client, error) {
	servers, err := ParseNameServers(strings.Join(cluster.NameServers, ";"))
	if err != nil {
		return nil, err
	}
	if (cluster.AccessKey == "") != (cluster.SecretKey == "") {
		return nil, errors.New("RocketMQ's access key and secret key must be set together")
	}
	return &client{nameServers: servers, wire: remoting.NewClient(remoting.Options{AccessKey: cluster.AccessKey,
		SecretKey: cluster.SecretKey, SecurityToken: cluster.SecurityToken, TLS: cluster.TLS, Serve: serve})}, nil
}

// call returns an error unless the status is OK or among those expected.
func (c *client) call(ctx context.Context, addr string, request remoting.Command, expected ...int) (remoting.Command, error) {
	limited, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	response, err := c.wire.Call(limited, addr, request)
	switch {
	case errors.Is(err, context.Canceled):
		return response, err
	case err != nil:
		return response, fmt.Errorf("%w: %s: %w", ErrUnreachable, addr, err)
	case response.Code != statusOK && !slices.Contains(expected, response.Code):
		return response, statusError(addr, response)
	}
	return response, nil
}

// askNameServers asks all of them at once and takes the first success, so that neither a dead one nor a
// freshly started, empty one matters.
func (c *client) askNameServers(ctx context.Context, request remoting.Command) (remoting.Command, error) {
	ctx, cancel := context.WithTimeout(ctx, controlTimeout)
	defer cancel()
	type answer struct {
		response remoting.Command
		err      error
	}
	answers := make(chan answer, len(c.nameServers))
	for _, addr := range c.nameServers {
		go func() {
			response, err := c.call(ctx, addr, request)
			answers <- answer{response, err}
		}()
	}
	var failure error
	for range c.nameServers {
		a := <-answers
		switch {
		case a.err == nil:
			return a.response, nil
		case errors.Is(a.err, ErrNoTopic):
			failure = a.err
			time.AfterFunc(secondOpinion, cancel)
		case failure == nil:
			failure = fmt.Errorf("name server: %w", a.err)
		}
	}
	return remoting.Command{}, failure
}

// RocketMQ writes numeric map keys without quotes.
var bareNumericKey = regexp.MustCompile(`([{,])(-?\d+):`)

func decodeBody[T any](response remoting.Command, err error) (T, error) {
	var value T
	if err != nil {
		return value, err
	}
	body := response.Body
	if !json.Valid(body) {
		body = bareNumericKey.ReplaceAll(body, []byte(`$1"$2":`))
	}
	if err := json.Unmarshal(body, &value); err != nil {
		return value, fmt.Errorf("read RocketMQ's reply: %w", err)
	}
	return value, nil
}

// Broker is a master broker.
type Broker struct{ Name, Addr string }

type brokerData struct {
	Name  string            `json:"brokerName"`
	Addrs map[string]string `json:"brokerAddrs"`
}

func (b brokerData) master() (Broker, bool) {
	addr, ok := b.Addrs["0"]
	return Broker{Name: b.Name, Addr: addr}, ok
}

// brokers returns at least one, in name order.
func (c *client) brokers(ctx context.Context) ([]Broker, error) {
	info, err := decodeBody[struct {
		Brokers map[string]brokerData `json:"brokerAddrTable"`
	}](c.askNameServers(ctx, remoting.Command{Code: requestClusterInfo}))
	if errors.Is(err, ErrNotServed) {
		placements, err := c.lookUp(ctx, everyBrokersTopic)
		return brokersOf(placements), err
	}
	if err != nil {
		return nil, err
	}
	var brokers []Broker
	for _, data := range info.Brokers {
		if broker, ok := data.master(); ok {
			brokers = append(brokers, broker)
		}
	}
	if len(brokers) == 0 {
		return nil, fmt.Errorf("%w: the name server knows no running master broker", ErrUnreachable)
	}
	slices.SortFunc(brokers, func(a, b Broker) int { return cmp.Compare(a.Name, b.Name) })
	return brokers, nil
}

// Placement is a topic's share of one broker.
type Placement struct {
	Broker                  Broker
	Readable, Writable      bool
	ReadQueues, WriteQueues int
}

// route returns at least one placement, in broker order. A stopped broker's topics vanish from the name
// server, so a topic counts as missing only while some broker is running.
func (c *client) route(ctx context.Context, topic string) ([]Placement, error) {
	placements, err := c.lookUp(ctx, topic)
	if !errors.Is(err, ErrNoTopic) {
		return placements, err
	}
	// A proxy that shows no other topic has said that much itself.
	if _, err := c.brokers(ctx); err != nil && !errors.Is(err, ErrNoTopic) {
		return nil, err
	}
	return c.lookUp(ctx, topic) // the broker may have registered between the two questions
}

// lookUp leaves out the brokers that have only slaves running.
func (c *client) lookUp(ctx context.Context, topic string) ([]Placement, error) {
	all, err := c.lookUpAll(ctx, topic)
	if err != nil {
		return nil, err
	}
	placements := slices.DeleteFunc(all, func(p Placement) bool { return p.Broker.masterless() })
	if len(placements) == 0 {
		return nil, fmt.Errorf("%w: no master broker of topic %s is running", ErrUnreachable, topic)
	}
	return placements, nil
}

func (b Broker) masterless() bool { return b.Addr == "" }

func (c *client) lookUpAll(ctx context.Context, topic string) ([]Placement, error) {
	data, err := decodeBody[struct {
		Brokers []brokerData `json:"brokerDatas"`
		Queues  []struct {
			Broker string `json:"brokerName"`
			Perm   int    `json:"perm"`
			Read   int    `json:"readQueueNums"`
			Write  int    `json:"writeQueueNums"`
		} `json:"queueDatas"`
	}](c.askNameServers(ctx, remoting.Command{Code: requestRoute, Fields: remoting.Fields{"topic": topic}}))
	if errors.Is(err, ErrNoTopic) {
		return nil, fmt.Errorf("%w: %s", ErrNoTopic, topic)
	}
	if err != nil {
		return nil, err
	}
	var placements []Placement
	for _, q := range data.Queues {
		for _, b := range data.Brokers {
			if broker, _ := b.master(); b.Name == q.Broker {
				placements = append(placements, Placement{broker, q.Perm&permRead != 0, q.Perm&permWrite != 0, q.Read, q.Write})
			}
		}
	}
	slices.SortFunc(placements, func(a, b Placement) int { return cmp.Compare(a.Broker.Name, b.Broker.Name) })
	return placements, nil
}

// queue is one of a topic's queues on one broker.
type queue struct {
	topic  string
	broker Broker
	id     int
}

func readableQueues(topic string, placements []Placement) []queue {
	var queues []queue
	for _, p := range placements {
		for id := 0; p.Readable && id < p.ReadQueues; id++ {
			queues = append(queues, queue{topic, p.Broker, id})
		}
	}
	return queues
}

func (q queue) request(code int, group string) remoting.Command {
	fields := remoting.Fields{"topic": q.topic, "queueId": strconv.Itoa(q.id), "bname": q.broker.Name}
	if group != "" {
		fields["consumerGroup"] = group
	}
	return remoting.Command{Code: code, Fields: fields}
}

// noOffset stands for a group that has committed nothing on a queue.
const noOffset = -1

// offset asks for a queue's first or next offset, or for a group's committed one.
func (c *client) offset(ctx context.Context, q queue, request remoting.Command) (int64, error) {
	response, err := c.call(ctx, q.broker.Addr, request, statusNotFound)
	if err != nil || response.Code == statusNotFound {
		return noOffset, err
	}
	return strconv.ParseInt(response.Fields["offset"], 10, 64)
}

// mqadmin writes out a command for an operator to run. Names are already limited to harmless characters.
func (c *client) mqadmin(subcommand string, broker Broker, args string) string {
	return fmt.Sprintf("mqadmin %s -n '%s' -b %s %s", subcommand, strings.Join(c.nameServers, ";"), broker.Addr, args)
}
