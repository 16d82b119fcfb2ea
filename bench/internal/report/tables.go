package report

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/mattn/go-runewidth"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/reprise-mq/reprise/bench/internal/usage"
)

// Markdown is the whole report, padded so that it also reads well in a terminal.
// If chart is not empty, it is the path of an image to show.
func (r *Results) Markdown(chart string) string {
	if len(r.Series) == 0 {
		return "No figures have been recorded.\n"
	}
	parts := []string{r.runs()}
	if chart != "" && len(r.Comparisons) > 0 {
		parts = append(parts, "![Messages a second, Reprise beside each peer]("+chart+")\n")
	}
	parts = append(parts, r.comparisons(), r.figures(), r.usage())
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "\n")
}

func (r *Results) runs() string {
	var lines []string
	for _, s := range r.Series {
		line := fmt.Sprintf("Measured on %s with Reprise %s, seed %d, scale %g. %s. %s.\n",
			s.Run.Started.Format(time.DateOnly), s.Run.Version, s.Run.Seed, s.Run.Scale, s.Run.Machine, s.Run.Software)
		if !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	return strings.Join(lines, "\n")
}

func (r *Results) comparisons() string {
	rows := [][]string{{"workload", "peer", "Reprise, messages/s", "peer, messages/s", "ratio"}}
	for _, c := range r.Comparisons {
		ratio := number(c.Ratio) + "×"
		if !c.SameRun {
			ratio += " (separate runs)"
		}
		rows = append(rows, []string{c.Workload, c.Against, c.RepriseRate.String(), c.PeerRate.String(), ratio})
	}
	return table("Against the peers", rows)
}

func (r *Results) figures() string {
	rows := [][]string{{"case", "figure", "value"}}
	for _, s := range r.Series {
		compared := slices.ContainsFunc(r.Comparisons, func(c Comparison) bool { return c.Reprise == s.Case || c.Peer == s.Case })
		label := fmt.Sprintf("`%s`: %s", s.Case, s.Title)
		for _, f := range s.Samples[0].Figures {
			if compared && f.Name == Rate {
				continue
			}
			rows = append(rows, []string{label, f.Name, s.figure(f.Name).in(f.Unit)})
			label = ""
		}
	}
	return table("Other measurements", rows)
}

func (r *Results) usage() string {
	parts := []string{usage.Contender, usage.Postgres, usage.Pooler, usage.Redis, usage.Temporal, usage.Broker,
		usage.Harness, usage.Other, usage.Idle}
	rows := [][]string{slices.Concat([]string{"case", "messages"}, parts, []string{"contender's peak MB"})}
	for _, s := range r.Series {
		if s.Samples[0].Usage == nil {
			continue
		}
		row := []string{"`" + s.Case + "`", printer.Sprint(s.Messages)}
		for _, part := range parts {
			row = append(row, fmt.Sprintf("%.1f", s.spread(func(s Sample) float64 { return s.Usage[part].CPUSeconds }).Median))
		}
		rows = append(rows, append(row, number(s.spread(func(s Sample) float64 { return s.Usage[usage.Contender].PeakMB }).Max)))
	}
	return table("CPU seconds and memory", rows)
}

func (s Spread) String() string { return s.in("") }

func (s Spread) in(unit string) string {
	text := withUnit(s.Median, unit)
	if s.Runs == 1 {
		return text
	}
	return fmt.Sprintf("%s (%s–%s, %d runs)", text, number(s.Min), number(s.Max), s.Runs)
}

func (f Figure) String() string { return f.Name + " " + withUnit(f.Value, f.Unit) }

func withUnit(value float64, unit string) string {
	if unit == "" || unit == "×" {
		return number(value) + unit
	}
	return number(value) + " " + unit
}

var printer = message.NewPrinter(language.English)

func number(value float64) string {
	switch {
	case value >= 100 || value == math.Trunc(value):
		return printer.Sprintf("%.0f", value)
	case value >= 10:
		return printer.Sprintf("%.1f", value)
	}
	return printer.Sprintf("%.2f", value)
}

// table is empty if rows holds only the header.
func table(title string, rows [][]string) string {
	if len(rows) == 1 {
		return ""
	}
	widths, rule := make([]int, len(rows[0])), make([]string, len(rows[0]))
	for i := range widths {
		for _, row := range rows {
			widths[i] = max(widths[i], runewidth.StringWidth(row[i]))
		}
		rule[i] = strings.Repeat("-", widths[i])
	}
	var text strings.Builder
	text.WriteString("### " + title + "\n\n")
	for _, row := range slices.Insert(rows, 1, rule) {
		for i, cell := range row {
			text.WriteString("| " + runewidth.FillRight(cell, widths[i]) + " ")
		}
		text.WriteString("|\n")
	}
	return text.String()
}
