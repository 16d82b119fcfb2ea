package e2e_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/internal/wire"
	"github.com/reprise-mq/reprise/test/e2e"
	"github.com/reprise-mq/reprise/test/kit/stacktest"
)

func scrape(t *testing.T, p *e2e.Process) string {
	t.Helper()
	response, err := http.Get(p.URL + "/metrics")
	require.NoError(t, err)
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return string(text)
}

func TestMetricsThatRulesDashboardAndManualNameAreServed(t *testing.T) {
	t.Parallel()
	d, route := deploy(t, newFunction(t, stillBroken), newTopic(t, stacktest.Shared(t)).source()+`, retry: {schedule: "1s", max_retries: 1}`)
	bridge := d.Start("bridge")
	gauge := func(name, value string) func() bool {
		return func() bool {
			return regexp.MustCompile(`(?m)^` + name + `\{route="` + route + `"\} ` + value + `$`).MatchString(scrape(t, bridge))
		}
	}
	submitOrders(t, d, route, 3)
	duplicate, err := d.Client().Submit(d.Context(), route, wire.IntakeMessage{ID: "m0", Topic: "orders", Body: order(0)})
	require.NoError(t, err)
	require.Equal(t, 1, duplicate.Duplicates)
	require.True(t, gauge("reprise_backlog_messages", "3")())
	d.Eventually("retries are overdue without a worker", gauge("reprise_overdue_seconds", `[1-9].*`))

	worker := d.Start("worker", "--listen", "127.0.0.1:0")
	d.Eventually("all are parked", gauge("reprise_parked_messages", "3"))
	d.MustRun("routes", "pause", route)
	for name, value := range map[string]string{"backlog_messages": "0", "overdue_seconds": "0", "route_paused": "1", "oldest_parked_seconds": `\d+\.\d+`} {
		require.True(t, gauge("reprise_"+name, value)(), name)
	}

	d.Eventually("the source has been looked at", gauge("reprise_source_lag_messages", "0"))
	served := scrape(t, bridge) + scrape(t, worker)
	require.Contains(t, served, `reprise_breaker_state{route="`+route+`",state="closed"} 1`)
	for _, file := range []string{"deploy/prometheus/alerts.yaml", "deploy/grafana/dashboard.json", "docs/monitoring.md"} {
		text, err := os.ReadFile("../../" + file)
		require.NoError(t, err)
		names := regexp.MustCompile(`\b(reprise|go|process)_\w+`).FindAllString(string(text), -1)
		require.NotEmpty(t, names, file)
		for _, name := range names {
			require.Regexp(t, `(?m)^(# TYPE )?`+name+`[ {]`, served, "named in %s", file)
		}
	}

	execute(t, d.DatabaseURL, `alter table reprise.route_counts rename to gone`)
	failing := scrape(t, bridge)
	require.Contains(t, failing, "reprise_database_up 0")
	require.NotContains(t, failing, "reprise_parked_messages", "a gauge that cannot be read must not read as zero")
}

func TestKubernetesConfigurationParses(t *testing.T) {
	t.Parallel()
	config, err := os.ReadFile("../../deploy/kubernetes/reprise.yaml")
	require.NoError(t, err)
	d := e2e.New(t, stacktest.Shared(t), "")
	d.Configure(string(config))
	d.Runner = d.Runner.With("REPRISE_TOKEN=" + strings.Repeat("x", 32))
	require.Contains(t, d.MustRun("policy", "show", "orders"), "4h45m40s")
}

func TestComposeRunsTheVersionsThatTheTestsRun(t *testing.T) {
	t.Parallel()
	read := func(path string) string { return string(succeeds(os.ReadFile("../../" + path))(t)) }
	tested := map[string]struct{ file, format string }{
		"postgres":               {"scripts/setup.sh", "other_postgres_versions=(%s "},
		"temporalio/server":      {"stack/go.mod", "go.temporal.io/server v%s\n"},
		"temporalio/admin-tools": {"stack/go.mod", "go.temporal.io/server v%s\n"},
		"temporalio/ui":          {"stack/go.mod", "ui-server/v2 v%s\n"},
		"apache/rocketmq":        {"stack/jars.go", "%q"},
	}
	images := regexp.MustCompile(`image: (\S+):([\d.]+)`).FindAllStringSubmatch(read("docker-compose.yml"), -1)
	require.GreaterOrEqual(t, len(images), len(tested))
	for _, image := range images {
		where := tested[image[1]]
		require.Contains(t, read(where.file), fmt.Sprintf(where.format, image[2]), image[0])
	}
}
