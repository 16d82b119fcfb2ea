package workload

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/redis/go-redis/v9"
)

// startRedis runs an empty server that syncs every write, until the trial ends.
func (t *trial) startRedis() *redis.Client {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	t.check(err)
	free := listener.Addr().(*net.TCPAddr)
	t.check(listener.Close())
	dir := filepath.Join(t.dir, "redis")
	t.check(os.Mkdir(dir, 0o700))
	server := exec.CommandContext(t.ctx, "redis-server", "--bind", free.IP.String(), "--port", fmt.Sprint(free.Port),
		"--dir", dir, "--logfile", filepath.Join(t.dir, "redis.log"), "--save", "", "--appendonly", "yes", "--appendfsync", "always",
		// Rewriting the log is upkeep, which Postgres is spared too by a checkpoint before the clock starts.
		"--auto-aof-rewrite-percentage", "0")
	if err := server.Start(); err != nil {
		t.check(fmt.Errorf("%w: `make bench` installs Redis", err))
	}
	t.redis = []int{server.Process.Pid}
	connections := redis.NewClient(&redis.Options{Addr: free.String()})
	t.cleanups = append(t.cleanups, func() error {
		_ = server.Wait() // The trial's end has killed it.
		return errors.Join(connections.Close(), os.RemoveAll(dir))
	})
	t.until(func() bool {
		conn, err := net.Dial("tcp", free.String())
		return err == nil && conn.Close() == nil
	})
	return connections
}
