package main

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// TestMain lets the test binary stand in for the program when a run starts it as a host.
func TestMain(m *testing.M) {
	if isHost() {
		main()
		return
	}
	os.Exit(m.Run())
}

func TestShortRunBreaksNoPromise(t *testing.T) {
	short := options{seed: 1, seeds: 1, messages: 2000, duration: 20 * time.Second, patience: 5 * time.Minute, verbose: true}
	require.NoError(t, runSeeds(t.Context(), short, t.Output()))
}

func TestEveryGuardCanStillBeRemoved(t *testing.T) {
	for name, p := range guards {
		_, err := p.apply("../..")
		require.NoError(t, err, name)
	}
}
