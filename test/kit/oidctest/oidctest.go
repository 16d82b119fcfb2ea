// Package oidctest runs a real OpenID Connect provider, node-oidc-provider, on loopback.
package oidctest

import (
	"bufio"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// The client that the provider knows.
const (
	ClientID     = "reprise"
	ClientSecret = "the-client-secret"
)

// Start runs a provider until the test ends, and returns its issuer. Its form asks for an email and for groups.
func Start(t testing.TB, consoleURL string, tokenLifetime time.Duration) (issuer string) {
	t.Helper()
	_, source, _, _ := runtime.Caller(0)
	script := filepath.Join(filepath.Dir(source), "provider.js")
	cmd := exec.Command("node", script, consoleURL, strconv.Itoa(int(tokenLifetime.Seconds())))
	input, err := cmd.StdinPipe()
	require.NoError(t, err)
	output, err := cmd.StdoutPipe()
	require.NoError(t, err)
	var log strings.Builder
	cmd.Stderr = &log
	require.NoError(t, cmd.Start(), "the provider needs Node.js: run `make setup`")
	stop := func() {
		_ = input.Close() // That is what ends it.
		_ = cmd.Wait()
	}
	t.Cleanup(func() {
		if stop(); t.Failed() {
			t.Logf("the provider logged:\n%s", &log)
		}
	})
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if strings.HasPrefix(lines.Text(), "http://") {
			return lines.Text()
		}
	}
	t.Fatal("the provider did not start; run `make setup`")
	return ""
}
