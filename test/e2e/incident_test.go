package e2e_test

import (
	"bufio"
	"fmt"
	"net/http"
	"os/user"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/internal/view"
	"github.com/reprise-mq/reprise/test/e2e"
)

func stillBroken(string) (int, string) { return http.StatusInternalServerError, "no such account" }

func TestIncidentFromTheCLIAlone(t *testing.T) {
	t.Parallel()
	// More than one page of a list.
	const orders = 1200
	f := newFunction(t, stillBroken)
	d, route := deploy(t, f, "retry: {max_retries: 0}")
	d.Start("serve")
	submitOrders(t, d, route, orders)

	awaitOutput(d, fmt.Sprint(orders), "dlq", "count")
	d.Eventually("the surge is reported", func() bool {
		return slices.ContainsFunc(e2e.JSON[view.Alert](d, "alerts"), func(a view.Alert) bool { return a.Kind == "dlq_surge" })
	})
	require.Len(t, e2e.JSON[view.DeadLetter](d, "dlq", "list", "--since", "1h"), orders)
	causes := e2e.JSON[view.Cause](d, "dlq", "causes")
	require.Len(t, causes, 1)
	require.Contains(t, d.MustRun("dlq", "show", fmt.Sprint(causes[0].SampleID)), "no such account")

	requireRefusal(t, d.Run("dlq", "redrive", "--route", route), "add --yes")
	require.Zero(t, f.callCount())
	requireRefusal(t, d.Run("dlq", "redrive", "--cause", causes[0].ID, "--canary", "5", "--yes", "--wait"), "stopped")
	require.LessOrEqual(t, f.callCount(), 5)
	stopped := e2e.JSON[view.Job](d, "jobs", "list", "--state", "stopped")
	require.Len(t, stopped, 1)
	d.MustRun("jobs", "cancel", fmt.Sprint(stopped[0].ID))
	awaitOutput(d, fmt.Sprint(orders), "dlq", "count")

	f.setAnswer(succeed)
	job := e2e.JSON[view.Job](d, "dlq", "redrive", "--all", "--reason", "accounts restored", "--yes", "--wait")[0]
	require.Equal(t, view.JobCounts{Total: orders, Resolved: orders}, job.Counts)
	require.Equal(t, "0\n", d.MustRun("dlq", "count"))
	for i := range orders {
		require.Equal(t, 1, f.successes(order(i)))
	}

	me, err := user.Current()
	require.NoError(t, err)
	require.True(t, slices.ContainsFunc(e2e.JSON[view.AuditEntry](d, "audit", "--job", fmt.Sprint(job.ID)), func(e view.AuditEntry) bool {
		return e.Actor == me.Username && e.Reason == "accounts restored"
	}), d.MustRun("audit"))
}

func TestRepairingSingleMessages(t *testing.T) {
	t.Parallel()
	const hostile = "\x1b]0;title\a\x1b[2J\u009b1m"
	f := newFunction(t, func(body string) (int, string) {
		if body == "fixed" {
			return succeed(body)
		}
		return http.StatusUnprocessableEntity, "余额不足 " + hostile
	})
	d, route := deploy(t, f, "retry: {schedule: 1h}")
	d.Start("serve")
	submitOrders(t, d, route, 3)

	require.Contains(t, d.MustRun("retries", "show", "m0"), "retry 1")
	require.Contains(t, d.MustRun("__complete", "dlq", "list", "--route", ""), route)
	require.Contains(t, d.MustRun("routes", "pause", route), "paused")
	require.Contains(t, d.MustRun("routes", "resume", route), "running")
	d.MustRun("retries", "now", "m0")
	awaitOutput(d, "1", "dlq", "count", "--error", "余额不足")
	for _, args := range [][]string{{"dlq", "list"}, {"dlq", "causes"}, {"dlq", "show", "m0"}, {"dlq", "show", "m0", "--json"}} {
		output := d.MustRun(args...)
		require.Contains(t, output, "余额不足")
		require.False(t, strings.ContainsAny(output, "\x1b\a\u009b"), "%q", output)
	}

	requireRefusal(t, d.Run("retries", "park", "--route", route), "add --yes")
	d.MustRun("retries", "park", "--route", route, "--yes")
	require.Equal(t, "3\n", d.MustRun("dlq", "count"))

	for _, verb := range []string{"discard", "redrive"} {
		requireRefusal(t, d.Run("dlq", verb, "m1", "typo", "--yes"), `no parked message matches ["typo"]`)
	}
	require.Empty(t, d.MustRun("jobs", "list", "--json"))
	requireRefusal(t, d.Run("dlq", "discard", "--route", route, "--topic", "", "--reason", "x", "--yes"), "would match everything")
	d.MustRun("dlq", "discard", "m1", "--yes")
	require.Equal(t, "2\n", d.MustRun("dlq", "count"))
	requireRefusal(t, d.Run("dlq", "redrive", "m1"), "no parked message matches")
	requireRefusal(t, d.Run("dlq", "restore", "m1", "--state", "handed_back"), "no handed-back message matches")
	d.MustRun("dlq", "restore", "m1")
	d.MustRun("migrate", "--move-namespace")
	requireRefusal(t, d.Run("dlq", "redrive", "m1", "--wait"), "job")

	requireRefusal(t, d.Run("dlq", "edit", "m2", "--body", "still wrong", "--redrive", "--wait"), "the redrive failed")
	d.MustRun("dlq", "edit", "m2", "--body", "fixed", "--redrive", "--wait")
	require.Equal(t, 1, f.successes("fixed"))
	require.Equal(t, order(2), d.MustRun("dlq", "show", "m2", "--raw", "--revision", "1"))
}

func TestWaitingForARedriveOutlastsARestart(t *testing.T) {
	t.Parallel()
	f := newFunction(t, succeed)
	d, route := deploy(t, f, "retry: {max_retries: 0}")
	bridge := d.Start("bridge")
	submitOrders(t, d, route, 20)
	awaitOutput(d, "20", "dlq", "count")

	// With no worker yet, the job cannot end before the restart.
	redrive, err := d.Runner.Command(d.Context(), "dlq", "redrive", "--all", "--yes", "--wait", "--url", bridge.URL)
	require.NoError(t, err)
	progress, err := redrive.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, redrive.Start())
	line, err := bufio.NewReader(progress).ReadString('\n')
	require.NoError(t, err)
	require.Contains(t, line, "20 selected")
	bridge.Kill()
	d.Start("serve", "--listen", bridge.Addr())
	require.NoError(t, redrive.Wait())
	require.Equal(t, 20, f.callCount())
}
