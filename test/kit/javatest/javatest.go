// Package javatest runs Apache's own Java client for tests: an ordinary push consumer and a producer.
package javatest

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	_ "embed"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/test/kit/stacktest"
)

//go:embed testdata/Fixture.java
var source []byte

// Client is one release of the Java client, pointed at one cluster.
type Client struct {
	// Version is "5" or "4.9".
	Version string
	Cluster rocketmq.Cluster
}

// job and report are the fixture's first line of input and its lines of output. Both sides match field
// names in any case.
type job struct {
	NameServer, AccessKey, SecretKey string
	Consumer                         *ConsumerConfig
	Messages                         []rocketmq.Message
	Batch                            bool
}

type report struct {
	Done     bool
	Sent     string
	Delivery *rocketmq.Message
}

// ProducerConfig says how messages are sent.
type ProducerConfig struct {
	// Batch sends them in one request. They must share a topic, and are not compressed.
	Batch bool
	// Compression is "ZLIB" (the default), "LZ4" or "ZSTD". The client applies it to bodies from 4 KiB.
	Compression string
}

// Send publishes the topic, tag, keys, properties, flag and body of each message, and returns the IDs that
// the client gave them.
func (c Client) Send(t testing.TB, config ProducerConfig, messages ...rocketmq.Message) []string {
	t.Helper()
	var flags []string
	if config.Compression != "" {
		flags = append(flags, "-Drocketmq.message.compressType="+config.Compression)
	}
	var ids []string
	p := c.start(t, job{Messages: messages, Batch: config.Batch}, flags, func(r report) { ids = append(ids, r.Sent) })
	<-p.exited
	require.NoError(t, p.err)
	return ids
}

type process struct {
	input  io.WriteCloser
	exited chan struct{}
	// err is set once exited is closed.
	err error
}

// start runs the fixture until it exits or the test ends.
func (c Client) start(t testing.TB, j job, flags []string, onReport func(report)) *process {
	t.Helper()
	ctx, kill := context.WithCancel(context.Background())
	classes, err := compile(t.Context(), stacktest.Classpath(t, c.Version))
	require.NoError(t, err)
	cmd := exec.CommandContext(ctx, "java", slices.Concat(flags, jvmFlags(t.TempDir()), []string{"-cp", classes, "Fixture"})...)
	p := &process{exited: make(chan struct{})}
	t.Cleanup(kill)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	output, err := cmd.StdoutPipe()
	require.NoError(t, err)
	p.input, err = cmd.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())

	go func() {
		defer close(p.exited)
		if p.err = readReports(output, onReport); p.err != nil {
			kill()
		}
		if err := cmd.Wait(); err != nil && p.err == nil {
			p.err = fmt.Errorf("java: %w\n%s", err, &stderr)
		}
	}()
	t.Cleanup(func() {
		kill()
		<-p.exited
	})
	require.NoError(t, json.NewEncoder(p.input).Encode(c.addressed(j)))
	return p
}

func (c Client) addressed(j job) job {
	j.NameServer = strings.Join(c.Cluster.NameServers, ";")
	j.AccessKey, j.SecretKey = c.Cluster.AccessKey, c.Cluster.SecretKey
	return j
}

// jvmFlags make a JVM start quickly, and keep the client's files in home.
func jvmFlags(home string) []string {
	return []string{"-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", "-Dfile.encoding=UTF-8",
		"-Duser.home=" + home, "-Drocketmq.client.rebalance.waitInterval=500"}
}

func readReports(output io.Reader, onReport func(report)) error {
	lines := bufio.NewScanner(output)
	lines.Buffer(nil, 128<<20)
	for lines.Scan() {
		if line, ok := bytes.CutPrefix(lines.Bytes(), []byte("> ")); ok {
			var r report
			if err := json.Unmarshal(line, &r); err != nil {
				return err
			}
			onReport(r)
		}
	}
	return lines.Err()
}

var compiling sync.Mutex

// compile builds the fixture once for each source and release, in the user's cache directory, and returns its classpath.
func compile(ctx context.Context, jars string) (string, error) {
	compiling.Lock()
	defer compiling.Unlock()
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	cache = filepath.Join(cache, "reprise")
	classes := filepath.Join(cache, fmt.Sprintf("javatest-%.8x", sha256.Sum256(append([]byte(jars), source...))))
	classpath := classes + string(os.PathListSeparator) + jars
	if _, err := os.Stat(classes); err == nil {
		return classpath, nil
	}

	if err := os.MkdirAll(cache, 0o755); err != nil {
		return "", err
	}
	draft, err := os.MkdirTemp(cache, "javatest-draft-")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(draft) }()
	file := filepath.Join(draft, "Fixture.java")
	if err := os.WriteFile(file, source, 0o644); err != nil {
		return "", err
	}
	if output, err := exec.CommandContext(ctx, "javac", "-proc:none", "-cp", jars, file).CombinedOutput(); err != nil {
		return "", fmt.Errorf("javac, from a JDK, must be on PATH: %w\n%s", err, output)
	}
	_ = os.Rename(draft, classes) // fails if another process got there first
	_, err = os.Stat(classes)
	return classpath, err
}
