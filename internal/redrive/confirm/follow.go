package confirm

import (
	"context"
	"time"

	"github.com/reprise-mq/reprise/internal/delivery/target"
	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/internal/store"
)

// clockSlack allows for a broker whose clock differs from this machine's.
const clockSlack = 5 * time.Minute

// follower reads a retry topic for new copies of hand-backs.
type follower struct {
	// next has the offset to go on from in each queue.
	next map[int32]int64
	// unplaced are the copies that the store has yet to take.
	unplaced []store.Copy
}

// follow reads each queue to its end, if a hand-back can have a copy that is not known yet. That takes a pull for
// every 32 messages. The usual hand-back, to a concurrent consumer whose retries it has used up, needs none.
func (w *watch) follow(ctx context.Context, queues []rocketmq.Queue, progress []rocketmq.Progress, awaited store.Awaited) error {
	f := &w.follower
	if !awaited.MayMove {
		*f = follower{}
		return nil
	}
	if f.next == nil {
		f.next = map[int32]int64{}
	}
	for i, q := range queues {
		from, begun := f.next[q.ID()]
		var err error
		if !begun {
			if from, err = q.OffsetAt(ctx, time.Now().Add(-awaited.Age-clockSlack)); err != nil {
				return err
			}
		}
		from = min(max(from, progress[i].Oldest), progress[i].End)
		f.next[q.ID()], err = q.Scan(ctx, w.readAs(), target.StampProperty, from, progress[i].End, func(offset int64, m rocketmq.Message) {
			if stamp, ours := target.StampOf(w.Route, w.Group, m); ours {
				f.unplaced = append(f.unplaced, store.Copy{Record: stamp.Record, Attempt: stamp.Attempt,
					Queue: q.ID(), Offset: offset, Deliveries: int32(m.Deliveries)})
			}
		})
		if err != nil {
			return err
		}
	}
	if len(f.unplaced) == 0 {
		return nil
	}
	early, err := w.store.FollowCopies(ctx, w.RetryTopic, f.unplaced)
	if err == nil {
		f.unplaced = early
	}
	return err
}
