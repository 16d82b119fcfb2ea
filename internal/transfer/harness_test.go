package transfer_test

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/internal/delivery"
	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/store"
	"github.com/reprise-mq/reprise/internal/transfer"
	"github.com/reprise-mq/reprise/internal/view"
	"github.com/reprise-mq/reprise/internal/wire"
	"github.com/reprise-mq/reprise/test/kit/enginetest"
)

var oncall = store.Change{Actor: "oncall"}

// dlq is a database with the route "orders", on which no attempts run.
type dlq struct {
	*enginetest.Engine
	orders *delivery.Route
	t      *testing.T
}

func newDLQ(t *testing.T, dedupeKey string) dlq {
	t.Helper()
	e := enginetest.New(t)
	return dlq{e, e.Add(route.Spec{Name: "orders", Reads: route.Reads{DeadLettersOf: []string{"sheet-*"}}, Dedupe: route.Dedupe{Key: dedupeKey}}, nil), t}
}

func (d dlq) export(format string) []byte {
	d.t.Helper()
	export, err := transfer.Select(d.t.Context(), d.Store, store.Filter{State: view.AnyState}, format, oncall)
	require.NoError(d.t, err)
	var file bytes.Buffer
	require.NoError(d.t, export.Write(d.t.Context(), &file))
	count, err := transfer.Verify(bytes.NewReader(file.Bytes()), format, int64(export.Count()))
	require.NoError(d.t, err)
	require.EqualValues(d.t, export.Count(), count)
	return file.Bytes()
}

func (d dlq) load(file []byte, options wire.ImportOptions) wire.ImportResult {
	d.t.Helper()
	result, err := transfer.Import(d.t.Context(), d.Store, bytes.NewReader(file), options, oncall)
	require.NoError(d.t, err)
	return result
}

func (d dlq) refuses(file []byte, because string) {
	d.t.Helper()
	_, err := transfer.Import(d.t.Context(), d.Store, bytes.NewReader(file), wire.ImportOptions{}, oncall)
	require.ErrorAs(d.t, err, new(transfer.Refusal))
	require.ErrorContains(d.t, err, because)
}

func (d dlq) letters() (all []*store.Letter) {
	d.t.Helper()
	ids, err := d.Store.DeadLetterIDs(d.t.Context(), store.Filter{State: view.AnyState})
	require.NoError(d.t, err)
	require.NoError(d.t, d.Store.EachLetter(d.t.Context(), ids, func(l *store.Letter) error {
		all = append(all, l)
		return nil
	}))
	return all
}

func fixture(t *testing.T, name string) []byte {
	t.Helper()
	data, err := os.ReadFile("testdata/" + name)
	require.NoError(t, err)
	return data
}

// requireBadRows checks which rows were refused, and a part of each one's reason.
func requireBadRows(t *testing.T, want map[int]string, result wire.ImportResult) {
	t.Helper()
	got := map[int]string{}
	for _, bad := range result.BadRows {
		if got[bad.Row] = bad.Error; want[bad.Row] != "" && strings.Contains(bad.Error, want[bad.Row]) {
			got[bad.Row] = want[bad.Row]
		}
	}
	require.Equal(t, want, got)
	require.EqualValues(t, len(want), result.Bad)
}
