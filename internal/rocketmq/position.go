package rocketmq

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/reprise-mq/reprise/internal/rocketmq/remoting"
)

// Position is where a broker stored a message.
type Position struct {
	// Broker is the broker's name, which a master shares with its replicas.
	Broker, Topic string
	Queue         int32
	// Offset counts messages in the queue, as a group's committed offset does.
	Offset int64
}

// NotYetQueued is the Offset of a message that the broker will put in one of the topic's queues after a delay.
const NotYetQueued = -1

// positionOf reads the answer to a send.
func positionOf(target queue, response remoting.Command) (Position, error) {
	id, idErr := strconv.ParseInt(response.Fields["queueId"], 10, 32)
	offset, offsetErr := strconv.ParseInt(response.Fields["queueOffset"], 10, 64)
	if err := errors.Join(idErr, offsetErr); err != nil {
		return Position{}, fmt.Errorf("broker %s did not say where it put the message: %w; %w",
			target.broker.Name, err, ErrMaybeStored)
	}
	return Position{target.broker.Name, target.topic, int32(id), offset}, nil
}

// logPosition reads a message's place in the commit log from the end of its offset ID.
func logPosition(offsetID string) (int64, error) {
	return strconv.ParseInt(offsetID[max(len(offsetID)-16, 0):], 16, 64)
}
