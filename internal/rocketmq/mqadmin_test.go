package rocketmq_test

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/test/kit/brokertest"
	"github.com/reprise-mq/reprise/test/kit/stacktest"
)

// mqadmin runs RocketMQ's own tool, and returns what it prints.
func (b broker) mqadmin(t *testing.T, args ...string) string {
	t.Helper()
	home := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(home, "conf"), 0o700))
	for name, text := range map[string]string{
		"tools.yml":         fmt.Sprintf("accessKey: %q\nsecretKey: %q\n", b.Cluster.AccessKey, b.Cluster.SecretKey),
		"logback_tools.xml": "<configuration/>",
	} {
		require.NoError(t, os.WriteFile(filepath.Join(home, "conf", name), []byte(text), 0o600))
	}
	arguments := slices.Concat([]string{"-XX:TieredStopAtLevel=1", "-Duser.home=" + home, "-Drocketmq.home.dir=" + home,
		"-cp", stacktest.Classpath(t, b.Java.Version), "org.apache.rocketmq.tools.command.MQAdminStartup"},
		args, []string{"-n", b.Cluster.NameServers[0]})
	// The tool allows a request a few seconds, which its own start can use up on a busy machine. It also fails
	// until the name server has heard of a new group's retry topic. It reports failure in its output alone.
	for deadline := time.Now().Add(patience); ; {
		tool := exec.CommandContext(t.Context(), "java", arguments...)
		tool.Dir = home
		output, err := tool.CombinedOutput()
		require.NoError(t, err, "%s", output)
		if !bytes.Contains(output, []byte("Exception")) {
			return string(output)
		}
		require.True(t, time.Now().Before(deadline), "%s", output)
	}
}

func mqadminWorks(t *testing.T, b broker) {
	sub := b.Subscription(t, 2)
	sent := brokertest.Numbered(sub.Topic, 4)
	b.Publish(t, sent...)
	in := b.collect(t, sub)
	in.await(t, 4)
	b.AwaitLag(t, sub, 0)

	listing := b.mqadmin(t, "consumerStatus", "-g", sub.Group)
	require.Contains(t, listing, "@reprise-")
	require.Contains(t, listing, "Rebalance OK")

	b.mqadmin(t, "resetOffsetByTime", "-g", sub.Group, "-t", sub.Topic, "-s", "1")
	require.ElementsMatch(t, ids(sent), ids(in.await(t, 8)[4:]))
}
