//go:build unix

package target_test

import (
	"bytes"
	"context"
	"net"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/valyala/fasthttp"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/delivery/target"
	"github.com/reprise-mq/reprise/internal/route"
)

// BenchmarkStorm makes a storm's calls: two of three fail. It reports CPU time, the server's included,
// which other work on the machine disturbs less than it does the clock.
func BenchmarkStorm(b *testing.B) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(b, err)
	server := fasthttp.Server{Handler: func(c *fasthttp.RequestCtx) {
		if string(c.Request.Header.Peek("Reprise-Attempt")) != "3" {
			c.Error("lock wait timeout exceeded on message 7", fasthttp.StatusInternalServerError)
		}
	}}
	go func() { _ = server.Serve(listener) }()
	b.Cleanup(func() { _ = server.Shutdown() })
	to, err := target.NewHTTP(target.HTTPConfig{URL: "http://" + listener.Addr().String() + "/orders"}, route.Spec{})
	require.NoError(b, err)

	b.ReportAllocs()
	b.SetParallelism(16)
	before := cpuTime(b)
	b.RunParallel(func(pb *testing.PB) {
		m := reprise.Message{ID: "7F00000100002A9F0000000000000007", Route: "orders", Topic: "orders", Tag: "paid",
			Keys: []string{"order-7"}, Properties: map[string]string{"biz_type": "payment", "region": "east"},
			Body: bytes.Repeat([]byte("x"), 1<<10), BornAt: time.Now(),
			IdempotencyKey: "0af76519-16cd-43dd-8448-eb211c80319c"}
		delivery := &target.Delivery{Message: &m}
		for pb.Next() {
			m.Attempt = m.Attempt%3 + 1
			ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
			if err := to.Deliver(ctx, delivery); (err == nil) != (m.Attempt == 3) {
				b.Errorf("attempt %d: %v", m.Attempt, err)
			}
			cancel()
		}
	})
	b.ReportMetric(float64(cpuTime(b)-before)/float64(b.N), "cpu-ns/op")
}

func cpuTime(b *testing.B) int64 {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return usage.Utime.Nano() + usage.Stime.Nano()
}
