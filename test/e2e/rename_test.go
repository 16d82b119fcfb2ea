package e2e_test

import (
	"fmt"
	"net/http"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/internal/view"
	"github.com/reprise-mq/reprise/test/e2e"
	"github.com/reprise-mq/reprise/test/kit/stacktest"
)

func TestARenamedRouteIsShownAsRemovedAndItsMessagesCanBeMoved(t *testing.T) {
	t.Parallel()
	f := newFunction(t, func(body string) (int, string) {
		if body == order(0) {
			return http.StatusInternalServerError, "try later"
		}
		return http.StatusUnprocessableEntity, "no such account"
	})
	config := func(name string) string {
		return fmt.Sprintf("routes:\n  %s: {target: {http: {url: %q}}, retry: {schedule: 100ms 1h}}\n", name, f.url)
	}
	d := e2e.New(t, stacktest.Shared(t), config("old"))
	serve := d.Start("serve")
	submitOrders(t, d, "old", 4)
	awaitOutput(d, "3", "dlq", "count")
	d.Eventually("each has had a retry", func() bool { return f.callCount() == 4 })
	requireRefusal(t, d.Run("routes", "delete", "old", "--yes"), "a process still has it")
	require.NoError(t, serve.Stop(d.Context()))

	f.setAnswer(succeed)
	d.Configure(config("new"))
	d.Start("serve")
	require.Regexp(t, `old +removed +1 +0 +3`, d.MustRun("routes", "list"))
	require.Regexp(t, `^failed: .*1 waiting, 3 parked.*reprise dlq import`, diagnose(t, d)["route.removed old"])
	requireRefusal(t, d.Run("routes", "delete", "old", "--yes"), "move or discard them first")

	file := filepath.Join(t.TempDir(), "old.jsonl")
	d.MustRun("retries", "park", "--route", "old", "--yes")
	d.MustRun("dlq", "export", "--route", "old", "--out", file)
	// Whether they are discarded first makes no difference.
	d.MustRun("dlq", "discard", "m1", "m2", "--yes")
	d.MustRun("dlq", "import", file, "--route", "new")
	d.MustRun("dlq", "import", file, "--route", "new")
	require.Equal(t, "4\n", d.MustRun("dlq", "count", "--state", "all"))
	d.MustRun("dlq", "redrive", "--route", "new", "--yes", "--wait")
	for n := range 4 {
		require.Equal(t, 1, f.successes(order(n)))
	}

	require.Contains(t, diagnose(t, d)["route.removed old"], "reprise routes delete old")
	d.MustRun("routes", "delete", "old", "--yes")
	for _, r := range e2e.JSON[view.Route](d, "routes", "list") {
		require.NotEqual(t, "old", r.Name)
	}
}
