package workload

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/reprise-mq/reprise/bench/internal/corpus"
	"github.com/reprise-mq/reprise/internal/view"
	"github.com/reprise-mq/reprise/internal/wire"
)

const pageCalls, pageSize = 41, 50

// heap is a route that only collects messages, waiting or parked.
type heap struct {
	*service
	route  string
	parked bool
	// knownID is the ID of one of its messages.
	knownID       string
	size, needles int
}

// more makes the next count messages.
func (h *heap) more(count int) []wire.IntakeMessage {
	messages := corpus.Corpus{Seed: h.lab.Seed, First: h.size, Count: count, Size: kib}.Messages()
	h.knownID = messages[0].ID
	for range count {
		if corpus.Needle(h.size) {
			h.needles++
		}
		h.size++
	}
	return messages
}

// grow times the intake of count messages, until they have their workflows.
func (h *heap) grow(count int) stretch {
	messages := h.more(count)
	return h.clock(func() {
		h.submit(h.route, messages)
		h.awaitWorkflows()
	})
}

// count drains a listing.
func count[T any](t *trial, items iter.Seq2[T, error]) (n int) {
	for _, err := range items {
		t.check(err)
		n++
	}
	return n
}

// list counts what the API lists for a filter, up to limit unless that is 0.
func (h *heap) list(filter view.Filter, limit int) int {
	if h.parked {
		return count(h.trial, h.api.DeadLetters(h.ctx, filter, limit))
	}
	return count(h.trial, h.api.Retries(h.ctx, filter, limit))
}

// probe is one cost, at one size of the tables.
type probe struct {
	name, unit string
	value      float64
}

// pages times the first page of each indexed filter, and the requests behind the console's overview.
func (h *heap) pages() []probe {
	page := func(name string, filter view.Filter) probe {
		return probe{"first page by " + name, "ms", typical(pageCalls, func() {
			if h.list(filter, pageSize) == 0 {
				h.check(fmt.Errorf("the filter by %s found nothing", name))
			}
		})}
	}
	probes := []probe{page("route", view.Filter{Route: h.route}), page("message ID", view.Filter{MessageID: h.knownID})}
	if h.parked {
		probes = append(probes, page("tag", view.Filter{Tag: "paid"}), page("key", view.Filter{Key: corpus.NeedleKey}),
			page("cause", view.Filter{Cause: corpus.NeedleError}))
	}
	return append(probes, probe{"overview", "ms", typical(pageCalls, func() {
		for path, query := range map[string]url.Values{"/overview": nil, "/history": nil, "/alerts": {"limit": {"3"}}} {
			response, err := h.api.Stream(h.ctx, http.MethodGet, path, query, "", nil)
			h.check(err)
			_, err = io.Copy(io.Discard, response.Body)
			h.check(err)
			h.check(response.Body.Close())
		}
	})})
}

// searches times the filters that no index serves.
func (h *heap) searches() []probe {
	search := func(name string, filter view.Filter) probe {
		return probe{name, "ms", typical(1, func() { h.expect(name+" found", h.list(filter, 0), h.needles) })}
	}
	return []probe{search("error search", view.Filter{Error: corpus.NeedleError}),
		search("body search", view.Filter{Body: corpus.NeedleBody})}
}

// sideRoute is a small route beside a heap, whose messages are delivered: by a storm, or by a redrive.
type sideRoute struct {
	name     string
	messages []wire.IntakeMessage
	function
	redriven bool
}

func (t *trial) sideRoute(suffix string, count int, redriven bool) (r sideRoute, config string) {
	behaviour, schedule := failsTwice, everySecond
	if redriven {
		behaviour, schedule = succeeds, parkAtOnce
	}
	// They are numbered past any heap's.
	messages := corpus.Corpus{Seed: t.lab.Seed, First: 1 << 30, Count: count, Size: kib}.Messages()
	r = sideRoute{t.name + "-" + suffix, messages, t.function(messages, behaviour), redriven}
	return r, httpRoute(r.name, r.function, schedule)
}

func (r sideRoute) deliver(s *service) probe {
	if !r.redriven {
		return cpuCost("a storm", s.storm(r.name, r.messages, r.function), len(r.messages))
	}
	s.submit(r.name, r.messages)
	s.awaitWorkflows()
	return cpuCost("a redrive", s.redrive(r.name, r.function, view.JobOptions{}), len(r.messages))
}

func cpuCost(of string, s stretch, messages int) probe {
	return probe{"CPU per message in " + of, "µs", s.usage.Serving() * 1e6 / float64(messages)}
}

func growWaiting(t *trial) { growTenfold(t, tomorrow, false) }

func growParked(t *trial) { growTenfold(t, parkAtOnce, true) }

func growTenfold(t *trial, schedule string, parked bool) {
	defer t.omitUsage()
	tenth := (t.messages + 9) / 10
	early, earlyConfig := t.sideRoute("early", (tenth+9)/10, parked)
	late, lateConfig := t.sideRoute("late", (tenth+9)/10, parked)
	h := &heap{route: t.name + "-heap", parked: parked}
	h.service = t.serve(httpRoute(h.route, early.function, schedule), earlyConfig, lateConfig)

	measure := func(side sideRoute) []probe {
		took := h.grow(tenth)
		probes := []probe{
			{"intake time per message", "µs", took.seconds() * 1e6 / float64(tenth)},
			cpuCost("intake", took, tenth), side.deliver(h.service),
		}
		if probes = append(probes, h.pages()...); parked {
			probes = append(probes, h.searches()...)
		}
		return probes
	}
	small := measure(early)
	for range 8 {
		h.submit(h.route, h.more(tenth))
	}
	h.awaitWorkflows()
	printer := message.NewPrinter(language.English)
	for i, large := range measure(late) {
		t.record(printer.Sprintf("%s, at %d", large.name, tenth), small[i].value, large.unit)
		t.record(printer.Sprintf("%s, growth to %d", large.name, h.size), large.value/small[i].value, "×")
	}
	waiting, deadLetters := h.holdings(h.route)
	t.expect("messages held", waiting+deadLetters, h.size)
	if parked {
		h.reachEveryRow()
	}
	t.read()
	t.record("the service's peak memory", t.peakMB, "MB")
}

// reachEveryRow checks that counting, paging and exporting leave nothing out.
func (h *heap) reachEveryRow() {
	all := view.Filter{Route: h.route}
	counted, err := h.api.CountDeadLetters(h.ctx, all)
	h.check(err)
	h.expect("dead letters counted", int(counted), h.size)
	h.recordRate("paging through all", h.clock(func() { h.expect("dead letters listed", h.list(all, 0), h.size) }))

	export, err := h.runner.With("REPRISE_URL="+h.url).Command(h.ctx, "dlq", "export", "--route", h.route, "--out", "-")
	h.check(err)
	output, err := export.StdoutPipe()
	h.check(err)
	h.recordRate("export of all", h.clock(func() {
		h.check(export.Start())
		lines := 0
		scanner := bufio.NewScanner(output)
		for scanner.Scan() {
			lines++
		}
		h.check(scanner.Err())
		h.check(export.Wait())
		h.expect("dead letters exported", lines, h.size)
	}))
}

// plans looks for statements that read a large table whole, when the planner has
// no statistics and when it has misleading ones. It judges by Postgres's own counters.
func plans(t *trial) {
	defer t.omitUsage()
	var configs []string
	sides := map[string][]sideRoute{}
	states := []string{"without statistics", "after churn"}
	for _, state := range states {
		for _, redriven := range []bool{false, true} {
			side, config := t.sideRoute(fmt.Sprint("side", len(configs)), (t.messages+49)/50, redriven)
			sides[state], configs = append(sides[state], side), append(configs, config)
		}
	}
	waiting, parked := &heap{route: t.name + "-waiting"}, &heap{route: t.name + "-parked", parked: true}
	unused := sides[states[0]][0].function
	s := t.install(append(configs, httpRoute(waiting.route, unused, tomorrow), httpRoute(parked.route, unused, parkAtOnce))...)
	waiting.service, parked.service = s, s
	t.exec(ask[string](t, `select string_agg(format('alter table %s set (autovacuum_enabled = off)', relid::regclass), ';')
		from pg_stat_user_tables join pg_class on oid = relid where relkind = 'r'`))

	for i, state := range states {
		stop := s.start("serve")
		if i == 0 {
			s.submit(parked.route, parked.more(t.messages))
		} else {
			s.churn(waiting.route, parked.route)
		}
		s.submit(waiting.route, waiting.more(t.messages))
		s.awaitWorkflows()
		stop()
		before := t.rowsScanned()

		stop = s.start("serve")
		slowest := slices.MaxFunc(append(waiting.pages(), parked.pages()...), func(a, b probe) int { return cmp.Compare(a.value, b.value) })
		t.record(state+": slowest page", slowest.value, slowest.unit+", "+slowest.name)
		for _, side := range sides[state] {
			cost := side.deliver(s)
			t.record(state+": "+cost.name, cost.value, cost.unit)
		}
		stop()
		var whole []string
		total := 0
		for table, rows := range t.rowsScanned() {
			if rows -= before[table]; rows >= t.messages {
				whole, total = append(whole, table), total+rows
			}
		}
		slices.Sort(whole)
		unit := "scans"
		if len(whole) > 0 {
			unit += ", of " + strings.Join(whole, ", ")
		}
		t.record(state+": large tables read whole", float64(total)/float64(t.messages), unit)
	}
}

// churn rewrites every row, and then takes statistics while the ledger is empty and no dead letter is parked.
func (s *service) churn(waitingRoute, parkedRoute string) {
	_, err := s.api.Park(s.ctx, wire.BulkRequest{Filter: view.Filter{Route: waitingRoute}})
	s.check(err)
	_, err = s.api.Discard(s.ctx, wire.BulkRequest{All: true, Reason: "churn"})
	s.check(err)
	s.exec("analyze")
	_, err = s.api.Restore(s.ctx, wire.BulkRequest{Filter: view.Filter{Route: parkedRoute}})
	s.check(err)
}

// rowsScanned gives each large table's rows read by sequential scans. A connection
// reports its counts when it closes, so this waits until the service's have gone.
func (t *trial) rowsScanned() map[string]int {
	t.until(func() bool {
		return ask[int](t, `select count(*) from pg_stat_activity where datname = current_database()`) == 1
	})
	t.sleep(100 * time.Millisecond)
	return ask[map[string]int](t, fmt.Sprint(`select json_object_agg(relname, seq_tup_read) from pg_stat_user_tables where n_tup_ins >= `, t.messages))
}
