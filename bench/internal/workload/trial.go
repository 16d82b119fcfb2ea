package workload

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"math"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/valyala/fasthttp"

	"github.com/reprise-mq/reprise/bench/internal/corpus"
	"github.com/reprise-mq/reprise/bench/internal/handler"
	"github.com/reprise-mq/reprise/bench/internal/peer"
	"github.com/reprise-mq/reprise/bench/internal/report"
	"github.com/reprise-mq/reprise/bench/internal/usage"
	"github.com/reprise-mq/reprise/internal/localstack"
	"github.com/reprise-mq/reprise/internal/wire"
)

const (
	poll = 25 * time.Millisecond
	// afterglow is how long the contender runs on before the check, so that a retry too many would show.
	afterglow = peer.Step * 3 / 2
)

// trial is one repeat of a case, on a database of its own. Like a test, it ends
// at its first failure, which must come from the goroutine that runs the case.
type trial struct {
	lab *Lab
	ctx context.Context
	// abort fails the trial from any goroutine.
	abort context.CancelCauseFunc
	// name is unique. It names the database, the task queue, and routes and groups.
	name, dir string
	messages  int
	env       localstack.Env
	db        *pgx.Conn

	// contenders and redis are process IDs.
	contenders, redis []int
	peakMB            float64
	sample            report.Sample
	cleanups          []func() error
}

// Measure runs one repeat of a case.
func (l *Lab) Measure(ctx context.Context, c Case) (report.Series, report.Sample, error) {
	began := time.Now()
	ctx, cancel := context.WithTimeoutCause(ctx, l.Timeout, fmt.Errorf("not done after --timeout %s", l.Timeout))
	defer cancel()
	t := &trial{lab: l, name: "bench" + strings.ToLower(rand.Text()[:8]), env: l.env}
	t.ctx, t.abort = context.WithCancelCause(ctx)
	t.messages, t.dir = t.scaled(c.Messages), filepath.Join(l.dir, strings.ReplaceAll(c.Name, "/", "-")+"-"+t.name)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		t.check(os.Mkdir(t.dir, 0o700))
		t.env.DatabaseURL = t.newDatabase(t.name)
		t.db = t.connect(t.env.DatabaseURL)
		// Polling must cost little, even on large tables without statistics.
		t.exec("set enable_seqscan = off; set jit = off")
		c.run(t)
		t.read()
		if use, ok := t.sample.Usage[usage.Contender]; ok {
			t.sample.Usage[usage.Contender] = usage.Use{CPUSeconds: use.CPUSeconds, PeakMB: t.peakMB}
		}
	}()
	<-ended
	err := context.Cause(t.ctx)
	t.abort(nil)
	for _, cleanup := range slices.Backward(t.cleanups) {
		err = errors.Join(err, cleanup())
	}
	t.sample.Seconds = time.Since(began).Seconds()
	return report.Series{Case: c.Name, Title: c.Title, Messages: t.messages, Run: l.run}, t.sample, err
}

func (t *trial) check(err error) {
	if err != nil {
		t.abort(err)
		runtime.Goexit()
	}
}

func (t *trial) expect(what string, got, want int) {
	if got != want {
		t.check(fmt.Errorf("%s: %d, not %d", what, got, want))
	}
}

func (t *trial) scaled(n int) int { return int(math.Ceil(float64(n) * t.lab.Scale)) }

func (t *trial) corpus(size int) corpus.Corpus {
	return corpus.Corpus{Seed: t.lab.Seed, Count: t.messages, Size: size}
}

func (t *trial) connect(address string) *pgx.Conn {
	db, err := pgx.Connect(t.ctx, address)
	t.check(err)
	t.cleanups = append(t.cleanups, func() error { return db.Close(context.Background()) })
	return db
}

func (t *trial) newDatabase(name string) string {
	address, err := url.Parse(t.lab.env.DatabaseURL)
	t.check(err)
	admin := t.connect(address.String())
	_, err = admin.Exec(t.ctx, "create database "+name)
	t.check(err)
	t.cleanups = append(t.cleanups, func() error {
		_, err := admin.Exec(context.Background(), "drop database "+name+" with (force)")
		return err
	})
	address.Path = name
	return address.String()
}

func (t *trial) exec(statement string) {
	_, err := t.db.Exec(t.ctx, statement)
	t.check(err)
}

// ask runs a query for one value.
func ask[T any](t *trial, query string) (value T) {
	t.check(t.db.QueryRow(t.ctx, query).Scan(&value))
	return value
}

func (t *trial) sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-t.ctx.Done():
		t.check(t.ctx.Err())
	}
}

func (t *trial) until(condition func() bool) {
	for !condition() {
		t.sleep(poll)
	}
}

// function is a handler on a loopback port.
type function struct {
	*handler.Handler
	url      string
	expected int
}

func (t *trial) function(messages []wire.IntakeMessage, behaviour handler.Behaviour) function {
	h := handler.New(messages, behaviour)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	t.check(err)
	server := &fasthttp.Server{Handler: h.Serve, MaxRequestBodySize: 2 * wire.MaxBodyBytes}
	go func() { _ = server.Serve(listener) }() // calls that it misses fail the check
	t.cleanups = append(t.cleanups, server.Shutdown)
	return function{h, "http://" + listener.Addr().String(), len(messages)}
}

// await returns when each of f's messages has had its success.
func (t *trial) await(f function) {
	select {
	case <-f.Done():
	case <-t.ctx.Done():
		t.cleanups = append(t.cleanups, func() error { return f.Check(f.expected) })
		t.check(t.ctx.Err())
	}
}

func (t *trial) verify(f function) {
	t.sleep(afterglow)
	t.check(f.Check(f.expected))
}

type process interface {
	PID() int
	Exited() <-chan struct{}
	Kill()
}

// watch meters a contender, and fails the trial if it ends before the returned function ends it.
func (t *trial) watch(p process) (kill func()) {
	t.contenders = append(t.contenders, p.PID())
	wanted, release := context.WithCancel(t.ctx)
	go func() {
		if <-p.Exited(); wanted.Err() == nil {
			t.abort(fmt.Errorf("the contender ended early: see its log in %s", t.dir))
		}
	}()
	t.cleanups = append(t.cleanups, func() error { p.Kill(); return nil })
	return func() {
		t.read()
		release()
		p.Kill()
	}
}

// peer sets a peer up. job needs only what the trial cannot know.
func (t *trial) peer(job peer.Job) *peer.Process {
	var err error
	job.Servers, job.Name = t.env, t.name
	job.Tuning, err = t.lab.tuning(job)
	t.check(err)
	t.sample.Tuning = job.Tuning
	log, err := os.Create(filepath.Join(t.dir, "peer.log"))
	t.check(err)
	t.cleanups = append(t.cleanups, log.Close)
	p, err := peer.Start(t.ctx, job, log)
	t.check(err)
	t.watch(p)
	return p
}

func (t *trial) read() usage.Reading {
	processes := maps.Clone(t.lab.servers)
	processes[usage.Contender], processes[usage.Redis] = t.contenders, t.redis
	reading, err := processes.Read()
	t.check(err)
	t.peakMB = max(t.peakMB, reading[usage.Contender].PeakMB)
	return reading
}

// stretch is a time during which the clock ran.
type stretch struct {
	began, ended time.Time
	usage        usage.Reading
}

// clock times work. It first has Postgres write out whatever came before.
func (t *trial) clock(work func()) stretch {
	t.exec("checkpoint")
	runtime.GC()
	before := t.read()
	s := stretch{began: time.Now()}
	work()
	s.ended, s.usage = time.Now(), t.read().Since(before)
	if t.sample.Usage == nil {
		t.sample.Usage = maps.Clone(s.usage)
	}
	return s
}

// omitUsage is for a case whose first stretch covers only a part of its messages.
func (t *trial) omitUsage() { t.sample.Usage = nil }

// from leaves out the time before the given one.
func (s stretch) from(began time.Time) stretch {
	s.began = began
	return s
}

func (s stretch) seconds() float64 { return s.ended.Sub(s.began).Seconds() }

func (t *trial) record(name string, value float64, unit string) {
	t.sample.Figures = append(t.sample.Figures, report.Figure{Name: name, Value: value, Unit: unit})
}

func (t *trial) recordRate(name string, s stretch) {
	t.record(name, float64(t.messages)/s.seconds(), "messages/s")
}

// typical is the median time of several calls, in milliseconds.
func typical(calls int, call func()) float64 {
	times := make([]float64, calls)
	for i := range times {
		began := time.Now()
		call()
		times[i] = milliseconds(time.Since(began))
	}
	return report.SpreadOf(times).Median
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }
