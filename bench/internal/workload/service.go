package workload

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/reprise-mq/reprise/internal/cli/client"
	"github.com/reprise-mq/reprise/internal/view"
	"github.com/reprise-mq/reprise/internal/wire"
	"github.com/reprise-mq/reprise/test/e2e"
)

// The schedules of the routes. Every other setting is Reprise's default, unless a case is about it.
const (
	everySecond = "retry: {schedule: 1s, max_retries: 16}"
	tomorrow    = "retry: {schedule: 24h}"
	parkAtOnce  = "retry: {max_retries: 0}"
)

// Intake requests are as large, and as many at once, as River's inserts.
const (
	intakeSenders = 2
	intakeBatch   = 1000
	intakeBytes   = 8 << 20
)

// service is the reprise program on a migrated database.
type service struct {
	*trial
	runner e2e.Runner
	// api and url are those of the bridge or serve process that started last.
	api *client.Client
	url string
}

// httpRoute is a line of the configuration.
func httpRoute(name string, f function, settings ...string) string {
	return fmt.Sprintf("%s: {target: {http: {url: %q}}, %s}", name, f.url, strings.Join(settings, ", "))
}

// install configures and migrates, and starts nothing.
func (t *trial) install(routes ...string) *service {
	s := &service{trial: t, url: "none", runner: e2e.Runner{Dir: t.dir, Env: t.env.Environ()}.With("REPRISE_TASK_QUEUE=" + t.name)}
	t.check(os.WriteFile(filepath.Join(t.dir, "reprise.yaml"), []byte("routes:\n  "+strings.Join(routes, "\n  ")), 0o600))
	s.command("migrate")
	return s
}

// serve installs Reprise and runs all its roles in one process.
func (t *trial) serve(routes ...string) *service {
	s := t.install(routes...)
	s.start("serve")
	return s
}

func (s *service) start(role string) (kill func()) {
	p, err := s.runner.Start(s.ctx, role)
	s.check(err)
	kill = s.watch(p)
	if role != "worker" {
		s.url = p.URL
		s.api, err = client.New(p.URL, "", "bench")
		s.check(err)
	}
	return kill
}

// command returns the output of a command that must succeed.
func (s *service) command(args ...string) string {
	result, err := s.runner.With("REPRISE_URL="+s.url).Run(s.ctx, args...)
	s.check(err)
	if result.Code != 0 {
		s.check(fmt.Errorf("reprise %s: %s", strings.Join(args, " "), result.Stderr))
	}
	return result.Stdout
}

// accept makes one intake request, from any goroutine.
func (s *service) accept(route string, messages ...wire.IntakeMessage) error {
	result, err := s.api.Submit(s.ctx, route, messages...)
	if err == nil && result.Accepted != len(messages) {
		return fmt.Errorf("intake accepted %d of %d new messages", result.Accepted, len(messages))
	}
	return err
}

func (s *service) submit(route string, messages []wire.IntakeMessage) {
	batches := slices.Collect(slices.Chunk(messages, min(intakeBatch, intakeBytes/len(messages[0].Body))))
	s.concurrently(intakeSenders, len(batches), func(i int) error { return s.accept(route, batches[i]...) })
}

// concurrently calls do with 0 to count-1, up to limit at once.
func (t *trial) concurrently(limit, count int, do func(int) error) {
	group, ctx := errgroup.WithContext(t.ctx)
	group.SetLimit(limit)
	for i := 0; i < count && ctx.Err() == nil; i++ {
		group.Go(func() error { return do(i) })
	}
	t.check(group.Wait())
	t.check(t.ctx.Err())
}

// holdings sums the backlog and dead letters of the routes whose names have the prefix.
func (s *service) holdings(prefix string) (waiting, parked int) {
	overview, err := s.api.Overview(s.ctx)
	s.check(err)
	for _, route := range overview.Routes {
		if strings.HasPrefix(route.Name, prefix) {
			waiting, parked = waiting+int(route.Backlog), parked+int(route.Parked)
		}
	}
	return waiting, parked
}

// drain returns when f has had every success and Reprise has recorded that for the routes with the prefix.
func (s *service) drain(prefix string, f function) {
	s.await(f)
	s.until(func() bool {
		waiting, parked := s.holdings(prefix)
		s.expect("parked messages", parked, 0)
		return waiting == 0
	})
}

// awaitWorkflows returns when every stored message has a workflow that has started. No endpoint tells that.
func (s *service) awaitWorkflows() {
	s.until(func() bool {
		return ask[bool](s.trial, `select not exists (select from reprise.cohorts where phase <> 'started')`)
	})
}

// redrive times a job over a route's dead letters, until each has been delivered to f and recorded.
func (s *service) redrive(route string, f function, options view.JobOptions) stretch {
	var job view.Job
	var err error
	took := s.clock(func() {
		job, err = s.api.CreateJob(s.ctx, wire.JobRequest{Filter: view.Filter{Route: route}, Start: true, JobOptions: options})
		s.check(err)
		s.drain(route, f)
	})
	s.until(func() bool {
		job, err = s.api.Job(s.ctx, job.ID)
		s.check(err)
		return job.State == view.JobFinished
	})
	s.expect("messages that the job delivered", int(job.Counts.Resolved+job.Counts.HandedBack), f.expected)
	s.verify(f)
	return took
}

// storm times messages from their intake until each has been delivered to f and recorded.
func (s *service) storm(route string, messages []wire.IntakeMessage, f function) stretch {
	took := s.clock(func() {
		s.submit(route, messages)
		s.drain(route, f)
	})
	s.verify(f)
	return took
}
