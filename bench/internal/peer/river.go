package peer

import (
	"context"
	"log/slog"
	"os"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"
	"github.com/riverqueue/river/rivertype"
	"golang.org/x/sync/errgroup"

	"github.com/reprise-mq/reprise/internal/wire"
)

// RiverIdle is a query for whether River has recorded the end of every job.
const RiverIdle = `select not exists (select from river_job where state in ('available', 'running', 'retryable', 'scheduled', 'discarded'))`

// delivery keeps the body as a string, because jsonb would rewrite a nested document.
type delivery struct {
	ID         string            `json:"id" river:"unique"`
	Topic      string            `json:"topic"`
	Tag        string            `json:"tag"`
	Keys       []string          `json:"keys"`
	Properties map[string]string `json:"properties"`
	Body       string            `json:"body"`
}

func (delivery) Kind() string { return "delivery" }

func deliveryOf(m wire.IntakeMessage) delivery {
	return delivery{m.ID, m.Topic, m.Tag, m.Keys, m.Properties, m.Body}
}

// fixedStep is shorter than River's scheduler interval, so a retry skips the scheduler.
type fixedStep struct{}

func (fixedStep) NextRetry(*rivertype.JobRow) time.Time { return time.Now().Add(Step) }

type riverPeer struct {
	*river.Client[pgx.Tx]
	Tuning
	pool   *pgxpool.Pool
	queues []string
}

func openRiver(ctx context.Context, job Job) (*riverPeer, error) {
	pool, err := job.pool(ctx)
	if err != nil {
		return nil, err
	}
	driver := riverpgxv5.New(pool)
	logger := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	migrator, err := rivermigrate.New(driver, &rivermigrate.Config{Logger: logger})
	if err != nil {
		return nil, err
	}
	if _, err := migrator.Migrate(ctx, rivermigrate.DirectionUp, nil); err != nil {
		return nil, err
	}
	caller, workers := job.caller(), river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(func(ctx context.Context, j *river.Job[delivery]) error {
		return caller.post(j.Args.ID, []byte(j.Args.Body))
	}))
	queues := map[string]river.QueueConfig{}
	for _, queue := range job.queues() {
		queues[queue] = river.QueueConfig{MaxWorkers: job.Tuning.Workers}
	}
	client, err := river.NewClient(driver, &river.Config{
		Queues:            queues,
		FetchCooldown:     time.Duration(job.Tuning.CooldownMS) * time.Millisecond,
		FetchPollInterval: time.Duration(job.Tuning.PollMS) * time.Millisecond,
		// The call has its own timeout.
		JobTimeout:  -1,
		MaxAttempts: maxAttempts,
		RetryPolicy: fixedStep{},
		Workers:     workers,
		Logger:      logger,
	})
	return &riverPeer{client, job.Tuning, pool, job.queues()}, err
}

// insert makes the jobs available at once. Scheduling them a step ahead would send them through River's scheduler.
func (r *riverPeer) insert(ctx context.Context, messages []wire.IntakeMessage) error {
	return inBatches(messages, r.Tuning, func(batch []wire.IntakeMessage) (err error) {
		jobs := make([]river.InsertManyParams, len(batch))
		for i, m := range batch {
			options := &river.InsertOpts{Queue: queueOf(r.queues, m.ID), UniqueOpts: river.UniqueOpts{ByArgs: r.Unique}}
			jobs[i] = river.InsertManyParams{Args: deliveryOf(m), InsertOpts: options}
		}
		// COPY is the dearer way for one job.
		if r.Unique || len(jobs) == 1 {
			_, err = r.InsertMany(ctx, jobs)
		} else {
			_, err = r.InsertManyFast(ctx, jobs)
		}
		return err
	})
}

func riverStorm(ctx context.Context, job Job) (func() error, error) {
	r, err := openRiver(ctx, job)
	if err != nil {
		return nil, err
	}
	messages := job.Corpus.Messages()
	return func() error {
		if job.Gap > 0 {
			return Steadily(ctx, len(messages), job.Gap, func(i int) error { return r.insert(ctx, messages[i:i+1]) })
		}
		return r.insert(ctx, messages)
	}, r.Start(ctx)
}

func riverRedrive(ctx context.Context, job Job) (func() error, error) {
	r, err := openRiver(ctx, job)
	if err != nil {
		return nil, err
	}
	loader := *r
	loader.Tuning = Best(Job{Kind: River})
	if err := loader.insert(ctx, job.Corpus.Messages()); err != nil {
		return nil, err
	}
	// The rows as River leaves them after a last failure, without the time it takes to fail them all.
	_, err = r.pool.Exec(ctx, `
		update river_job
		set state = 'discarded', attempt = 1, max_attempts = 1, attempted_at = now(), attempted_by = '{bench}', finalized_at = now(),
			errors = array[jsonb_build_object('at', now(), 'attempt', 1, 'error', 'HTTP 500: lock wait timeout exceeded', 'trace', '')]`)
	if err != nil {
		return nil, err
	}
	retry := r.retryEach
	if job.Kind == RiverRetrySQL {
		retry = r.retryBySQL
	}
	return func() error { return retry(ctx) }, r.Start(ctx)
}

// retryEach uses River's API, which retries one job a call.
func (r *riverPeer) retryEach(ctx context.Context) error {
	rows, _ := r.pool.Query(ctx, `select id from river_job where state = 'discarded' order by id`)
	ids, err := pgx.CollectRows(rows, pgx.RowTo[int64])
	if err != nil {
		return err
	}
	return inBatches(ids, r.Tuning, func(batch []int64) error {
		return pgx.BeginFunc(ctx, r.pool, func(tx pgx.Tx) error {
			for _, id := range batch {
				if _, err := r.JobRetryTx(ctx, tx, id); err != nil {
					return err
				}
			}
			return nil
		})
	})
}

// retryBySQL does to all the rows what JobRetry does to one.
func (r *riverPeer) retryBySQL(ctx context.Context) error {
	_, err := r.pool.Exec(ctx, `
		update river_job set state = 'available', max_attempts = max_attempts + 1, finalized_at = null, scheduled_at = now()
		where state = 'discarded'`)
	return err
}

func inBatches[T any](items []T, tuning Tuning, do func([]T) error) error {
	var group errgroup.Group
	group.SetLimit(tuning.Senders)
	for batch := range slices.Chunk(items, max(tuning.Batch, 1)) {
		group.Go(func() error { return do(batch) })
	}
	return group.Wait()
}
