package lifecycle_test

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/internal/lifecycle"
)

func TestTheDiagramInTheDocsShowsEveryTransitionAndNoOther(t *testing.T) {
	page, err := os.ReadFile("../../docs/architecture.md")
	require.NoError(t, err)
	var drawn, listed []string
	for _, arrow := range regexp.MustCompile(`(?m)^    (\S+) --> (\S+): (.+)$`).FindAllStringSubmatch(string(page), -1) {
		for event := range strings.SplitSeq(arrow[3], ", ") {
			drawn = append(drawn, fmt.Sprintf("%s --> %s: %s", arrow[1], arrow[2], event))
		}
	}
	name := func(s lifecycle.State) string {
		if s == lifecycle.NotStored {
			return "[*]"
		}
		return string(s)
	}
	for _, transition := range lifecycle.Transitions {
		listed = append(listed, fmt.Sprintf("%s --> %s: %s", name(transition.From), name(transition.To), transition.Event))
	}
	require.ElementsMatch(t, listed, drawn)
}

func TestOnlyAMessageThatSucceededOrWasDiscardedExpires(t *testing.T) {
	var expiring []lifecycle.State
	for _, transition := range lifecycle.Transitions {
		if transition.To == lifecycle.NotStored {
			expiring = append(expiring, transition.From)
		}
	}
	require.ElementsMatch(t, []lifecycle.State{lifecycle.Done, lifecycle.Resolved, lifecycle.Discarded}, expiring)
}
