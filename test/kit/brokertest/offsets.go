package brokertest

import "context"

// Progress is how far a group has come in one queue.
type Progress struct {
	Broker string
	Queue  int
	// Committed is the first offset not yet acknowledged, and End the one that the next message will get.
	Committed, End int64
}

// Offsets returns a group's progress in each queue of a topic.
func (b Broker) Offsets(ctx context.Context, group, topic string) (all []Progress, err error) {
	queues, err := b.Admin.Queues(ctx, topic)
	for _, q := range queues {
		progress, err := q.Progress(ctx, group, group)
		if err != nil {
			return nil, err
		}
		all = append(all, Progress{q.Broker(), int(q.ID()), progress.Next(), progress.End})
	}
	return all, err
}
