// Package peer holds what Reprise is compared with. Each peer runs in a process
// of its own, as Reprise does, so that its CPU time and memory can be told apart.
package peer

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/valyala/fasthttp"

	"github.com/reprise-mq/reprise/bench/internal/corpus"
	"github.com/reprise-mq/reprise/bench/internal/handler"
	"github.com/reprise-mq/reprise/internal/localstack"
)

// Kind names a program that Main can run.
type Kind string

// The programs. All are peers but GoHandler, which is a user's program that embeds Reprise.
const (
	River             Kind = "river"
	RiverRetry        Kind = "river-retry"
	RiverRetrySQL     Kind = "river-retry-sql"
	Asynq             Kind = "asynq"
	Temporal          Kind = "temporal"
	Consumer          Kind = "consumer"
	ConsumerRedis     Kind = "consumer-redis"
	ConsumerUnguarded Kind = "consumer-unguarded"
	// ConsumerOrderly stops a queue for one Step after a failure. It has no dedupe check.
	ConsumerOrderly Kind = "consumer-orderly"
	// ConsumerGivingUp sends a message to the broker's dead-letter topic at its first failure.
	ConsumerGivingUp Kind = "consumer-giving-up"
	GoHandler        Kind = "go-handler"
)

// Step is every contender's wait before a retry.
const Step = time.Second

const (
	maxAttempts = 17
	callTimeout = 10 * time.Second
)

// Job is what a peer is to do.
type Job struct {
	Kind    Kind
	Servers localstack.Env
	// Name is its own task queue or consumer group.
	Name, Topic string
	HandlerURL  string
	Corpus      corpus.Corpus
	// Healthy says that no delivery will fail.
	Healthy bool
	// Redis is the address of a server that syncs every write.
	Redis string
	// Queues is how many River or Asynq spreads the messages over. 0 is one.
	Queues int
	// Gap, unless 0, has it take them one at a time, as Steadily does, rather than as fast as it can.
	Gap    time.Duration
	Tuning Tuning
}

// Tuning holds the peers' settings. Each peer reads those that it has.
type Tuning struct {
	// Workers is how many deliveries run at once.
	Workers int `json:"workers,omitempty"`
	// Servers is how many Asynq servers the process runs. Each fetches one task at a time, and has Workers of its own.
	Servers int `json:"servers,omitempty"`
	// Connections is the size of the Postgres pool.
	Connections int `json:"connections,omitempty"`
	// Senders is how many inserts, retries or workflow starts run at once.
	Senders int `json:"senders,omitempty"`
	// Batch is the jobs in one insert or transaction, or the messages in one callback.
	Batch int `json:"batch,omitempty"`
	// CooldownMS and PollMS are River's FetchCooldown and FetchPollInterval. PollMS is also Asynq's two intervals.
	CooldownMS int `json:"cooldown_ms,omitempty"`
	PollMS     int `json:"poll_ms,omitempty"`
	// Unique has River drop duplicates, which rules out InsertManyFast.
	Unique bool `json:"unique,omitempty"`
	// Pollers is the Temporal worker's pollers of each kind, and Eager its eager workflow start.
	Pollers int  `json:"pollers,omitempty"`
	Eager   bool `json:"eager,omitempty"`
	// Lock has the consumer hold a message's row during its delivery, which also stops concurrent duplicates.
	Lock bool `json:"lock,omitempty"`
}

// Best is the fastest tuning found for a job.
func Best(job Job) Tuning {
	river := Tuning{Workers: 2000, Connections: 10, Senders: 2, Batch: 1000, CooldownMS: 5, PollMS: 50}
	asynq := Tuning{Servers: 64, Workers: 16, Senders: 256, PollMS: 100}
	if job.Queues > 1 {
		// River polls each queue by itself, and gives each its own workers.
		river.Workers, river.CooldownMS, river.PollMS = 100, 200, 500
	}
	if job.Gap > 0 {
		asynq.Servers, asynq.Workers, asynq.PollMS = 4, 64, 500
	}
	switch job.Kind {
	case River, RiverRetrySQL:
		return river
	case Asynq:
		return asynq
	case ConsumerRedis:
		return Tuning{Workers: 256, Batch: 32}
	case RiverRetry:
		river.Senders, river.Batch = 4, 500
		return river
	case Temporal:
		return Tuning{Workers: 200, Senders: 8, Pollers: 8, Eager: true}
	case GoHandler:
		return Tuning{}
	}
	if job.Healthy {
		return Tuning{Workers: 64, Connections: 16, Batch: 32}
	}
	return Tuning{Workers: 64, Connections: 16, Batch: 1}
}

// A program sets itself up and returns the work that the clock covers. Whatever it starts runs until the process ends.
type program func(context.Context, Job) (work func() error, err error)

var programs = map[Kind]program{
	River: riverStorm, RiverRetry: riverRedrive, RiverRetrySQL: riverRedrive, Temporal: workflowEach,
	Consumer: pushConsumer, ConsumerUnguarded: pushConsumer, ConsumerGivingUp: pushConsumer, GoHandler: goHandler,
	ConsumerOrderly: pushConsumer, ConsumerRedis: pushConsumer, Asynq: asynqStorm,
}

// Main is the child's side of Start. It reads a Job from standard input, prints
// a line when it is set up, begins at the next value, and ends with the input.
func Main(ctx context.Context) error {
	// The same room for the garbage collector as Reprise gives itself.
	defer runtime.KeepAlive(make([]byte, 48<<20))
	input := json.NewDecoder(os.Stdin)
	var job Job
	if err := input.Decode(&job); err != nil {
		return err
	}
	work, err := programs[job.Kind](ctx, job)
	if err != nil {
		return err
	}
	fmt.Println("ready")
	if err := input.Decode(new(bool)); err != nil {
		return err
	}
	ended := make(chan error)
	go func() {
		if err := work(); err != nil {
			ended <- err
		}
	}()
	go func() {
		_, err := io.Copy(io.Discard, os.Stdin)
		ended <- err
	}()
	return <-ended
}

func (j Job) pool(ctx context.Context) (*pgxpool.Pool, error) {
	config, err := pgxpool.ParseConfig(j.Servers.DatabaseURL)
	if err != nil {
		return nil, err
	}
	config.MaxConns, config.MinConns = int32(j.Tuning.Connections), int32(j.Tuning.Connections)
	return pgxpool.NewWithConfig(ctx, config)
}

// caller posts messages to the handler on kept connections, with the client that Reprise uses.
type caller struct {
	url    string
	client *fasthttp.HostClient
}

func (j Job) caller() caller {
	// River wants far more workers than the handler needs connections.
	return caller{j.HandlerURL, &fasthttp.HostClient{
		Addr: strings.TrimPrefix(j.HandlerURL, "http://"), MaxConns: min(j.Tuning.Workers*max(j.Tuning.Servers, 1), 256), MaxConnWaitTimeout: callTimeout,
	}}
}

func (c caller) post(id string, body []byte) error {
	request, response := fasthttp.AcquireRequest(), fasthttp.AcquireResponse()
	defer fasthttp.ReleaseRequest(request)
	defer fasthttp.ReleaseResponse(response)
	request.SetRequestURI(c.url)
	request.Header.SetMethod(fasthttp.MethodPost)
	request.Header.SetContentType("application/json")
	request.Header.Set(handler.IDHeader, id)
	request.SetBodyRaw(body)
	err := c.client.DoTimeout(request, response, callTimeout)
	if err == nil && response.StatusCode() != fasthttp.StatusOK {
		return fmt.Errorf("HTTP %d: %s", response.StatusCode(), response.Body())
	}
	return err
}
