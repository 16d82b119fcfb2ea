package rocketmq

import (
	"context"
	"encoding/json"
	"errors"
	"regexp"
	"strconv"

	"github.com/reprise-mq/reprise/internal/rocketmq/remoting"
)

// An operator's reset of a group's offsets reaches a consumer in one of two ways. Brokers from 5.2 keep it, and
// answer the queue's next pull with it. Older ones only pass it on to the group's members, in a one-way request.

func (r *queueReader) reset(to int64) {
	r.consumer.log.Info("a queue's offset was reset", "broker", r.queue.broker.Name, "queue", r.queue.id, "to", to)
	r.progress.reset(to)
}

// resetIn finds a reset in the answer to a pull. The broker uses the same status for an offset that is outside
// the queue, and then the batches already read are still wanted.
func resetIn(response remoting.Command, from int64) (to int64, ok bool) {
	if response.Code != statusOffsetMoved {
		return 0, false
	}
	to, toErr := strconv.ParseInt(response.Fields["nextBeginOffset"], 10, 64)
	oldest, oldestErr := strconv.ParseInt(response.Fields["minOffset"], 10, 64)
	end, endErr := strconv.ParseInt(response.Fields["maxOffset"], 10, 64)
	outside := from < oldest && to == oldest || from > end
	return to, errors.Join(toErr, oldestErr, endErr) == nil && !outside
}

// collectReset makes a pull only to hear of a reset, since the reader may be waiting for the handler or in a long poll.
func (r *queueReader) collectReset(ctx context.Context) error {
	from := r.progress.position()
	response, err := r.pull(ctx, from, 1, 0)
	if to, ok := resetIn(response, from); ok {
		r.reset(to)
	}
	return err
}

type offsetReset struct {
	Broker string `json:"brokerName"`
	Topic  string `json:"topic"`
	Queue  int    `json:"queueId"`
	Offset int64  `json:"offset"`
}

// The one-way request is not JSON: its map has objects for keys. The C++ admin tool gets a list instead.
var resetEntry = regexp.MustCompile(`(\{[^{}]*\})(?::(\d+))?`)

// decodeResets leaves out what it cannot read, because nobody waits for an answer.
func decodeResets(body []byte) []offsetReset {
	var resets []offsetReset
	for _, entry := range resetEntry.FindAllSubmatch(body, -1) {
		reset := offsetReset{Offset: noOffset}
		if offset, err := strconv.ParseInt(string(entry[2]), 10, 64); err == nil {
			reset.Offset = offset
		}
		if json.Unmarshal(entry[1], &reset) == nil && reset.Offset >= 0 {
			resets = append(resets, reset)
		}
	}
	return resets
}

func (c *consumer) applyResets(resets []offsetReset) {
	c.ownedMu.Lock()
	defer c.ownedMu.Unlock()
	for _, reset := range resets {
		for q, r := range c.owned {
			if q.topic == reset.Topic && q.broker.Name == reset.Broker && q.id == reset.Queue {
				r.reset(reset.Offset)
			}
		}
	}
}
