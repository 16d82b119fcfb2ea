package main

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/test/kit/program"
)

func TestTheDemoParksAnOrderThatItsPrintedCommandRedrives(t *testing.T) {
	dataDir := t.TempDir()
	output, err := os.Create(filepath.Join(t.TempDir(), "output"))
	require.NoError(t, err)
	ctx, interrupt := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() { ended <- run(ctx, dataDir, output) }()
	defer func() {
		interrupt()
		require.NoError(t, <-ended)
		require.NoError(t, output.Close())
	}()
	printed := func() string {
		text, err := os.ReadFile(output.Name())
		require.NoError(t, err)
		return string(text)
	}

	for !strings.Contains(printed(), "Ctrl-C stops everything") {
		require.Empty(t, ended, printed())
		time.Sleep(200 * time.Millisecond)
	}
	require.Contains(t, printed(), "3 succeeded at once and 2 on a retry")
	require.Contains(t, printed(), "The duplicate was suppressed")

	variable := regexp.MustCompile(`REPRISE_URL=\S+`).FindString(printed())
	command := regexp.MustCompile(`dlq redrive \d+ .*`).FindString(printed())
	result, err := program.Runner{Dir: dataDir}.With(variable).Run(ctx, strings.Fields(command)...)
	require.NoError(t, err)
	require.Zero(t, result.Code, result.Stderr)
	require.Contains(t, printed(), "attempt 5  200 charged")
}
