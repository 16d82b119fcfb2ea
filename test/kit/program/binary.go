// Package program runs the real reprise binary: its commands, and its roles as
// processes that can be stopped and killed.
package program

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
)

// Binary returns $REPRISE_BIN, or else builds the checkout's program once.
var Binary = sync.OnceValues(func() (string, error) {
	if path := os.Getenv("REPRISE_BIN"); path != "" {
		return path, nil
	}
	listed, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/reprise-mq/reprise").Output()
	if err != nil {
		return "", fmt.Errorf("find the checkout (set REPRISE_BIN to run outside one): %w", err)
	}
	root := string(bytes.TrimSpace(listed))
	dir := filepath.Join(root, ".local", "e2e")
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	// Several packages' tests may get here at once. All but the first find the program up to date.
	lock, err := os.Open(dir)
	if err != nil {
		return "", err
	}
	defer func() { _ = lock.Close() }()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", err
	}
	path := filepath.Join(dir, "reprise")
	build := exec.Command("go", "build", "-ldflags=-s -w", "-o", path, "./cmd/reprise")
	build.Dir = root
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build reprise: %w\n%s", err, output)
	}
	return path, nil
})
