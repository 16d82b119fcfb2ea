package cause_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/cause"
)

func TestMemoryKeepsAHandlersOwnWordsAndNeverACopy(t *testing.T) {
	var known cause.Memory
	of := func(text, body string) string { return known.Of(text, &reprise.Message{Body: []byte(body)}) }
	for range 2 {
		require.Equal(t, "no account for <value>", of("no account for Ada Obi", `{"holder":"Ada Obi"}`))
	}
	require.Equal(t, "Zenpay refused <n>", of("Zenpay refused 17", `{"note":"none"}`))
	require.Equal(t, "Zenpay refused <n>", of("Zenpay refused 18", `{"note":"via Zenpay"}`))
}
