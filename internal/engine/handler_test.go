package engine_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/delivery/target"
	"github.com/reprise-mq/reprise/internal/engine"
	"github.com/reprise-mq/reprise/internal/intake"
	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/test/kit/enginetest"
)

// The tests' role is "reprise", so a table that it creates without a schema lands among Reprise's.
func TestAHandlerReachesItsOwnTablesInReprisesSchemaAndNoOthers(t *testing.T) {
	f := prepare(t, route.Spec{}, always(nil))
	unguarded := enginetest.Value[[]string](f.Engine, `select array(select tablename::text from pg_tables
		where schemaname = 'reprise' and not exists (select from pg_trigger
			where tgname = 'refuse_handler' and tgrelid = format('reprise.%I', tablename)::regclass))`)
	require.Empty(t, unguarded, "a new table needs the trigger refuse_handler")
	_, err := f.DB.Exec(t.Context(), `create table charges (id text)`)
	require.NoError(t, err)
	runsItsBody := target.TxHandler(f.DB, func(ctx context.Context, tx pgx.Tx, m *reprise.Message) error {
		_, err := tx.Exec(ctx, string(m.Body))
		return err
	})
	payments := f.Add(route.Spec{Name: "payments"}, runsItsBody)

	for _, sql := range []string{`insert into charges values ('a')`, `update routes set paused = true`,
		`delete from messages`, `truncate reprise.dedupe`} {
		require.NoError(t, f.Intake.Deliver(t.Context(), payments, []intake.Arrival{arrival("m", sql)}))
	}

	require.Equal(t, 1, enginetest.Value[int](f.Engine, `select count(*) from reprise.charges`))
	require.Equal(t, 3, f.count("attempts where error like '%own table: give yours another name%'"))
	require.Equal(t, 3, enginetest.Value[int](f.Engine, `select count(*) from reprise.messages`))
}

func TestAMessageThatDoesNotFitInTheHeadersHasARecordAtItsFirstDelivery(t *testing.T) {
	f := prepare(t, route.Spec{}, always(nil))
	records := make(chan string, 2)
	function := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		records <- r.Header.Get("Reprise-Record")
	}))
	defer function.Close()
	spec := route.Spec{Name: "payments"}
	to, err := target.NewHTTP(target.HTTPConfig{URL: function.URL}, spec)
	require.NoError(t, err)
	payments := f.Add(spec, to)
	f.Start(engine.WorkerOptions{})
	long := arrival("m", "x")
	long.Message.Properties = map[string]string{"note": strings.Repeat("n", 9000)}

	require.NoError(t, f.Intake.Deliver(t.Context(), payments, []intake.Arrival{long}))

	enginetest.Await(f.Engine, "1 succeeded", `select coalesce(string_agg(number || ' ' || outcome, ', '), '') from seen.attempts`)
	require.Equal(t, "1", <-records)
	require.Empty(t, records)
}
