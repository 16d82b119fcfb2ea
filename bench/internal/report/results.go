// Package report keeps the benchmark's results, and turns them into tables and a chart.
package report

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"slices"
	"time"

	"github.com/reprise-mq/reprise/bench/internal/peer"
	"github.com/reprise-mq/reprise/bench/internal/usage"
)

// Rate names the figure by which contenders are compared.
const Rate = "rate"

// Results is the latest Series of each case.
type Results struct {
	Series      []Series     `json:"series"`
	Comparisons []Comparison `json:"comparisons"`
}

// Run says when, on what and how a Series was measured.
type Run struct {
	Started  time.Time `json:"started"`
	Version  string    `json:"reprise_version"`
	Machine  string    `json:"machine"`
	Software string    `json:"software"`
	Seed     uint64    `json:"seed"`
	Scale    float64   `json:"scale"`
}

// Series is the repeats of one case, such as "storm/river".
type Series struct {
	Case     string   `json:"case"`
	Title    string   `json:"title"`
	Messages int      `json:"messages"`
	Run      Run      `json:"run"`
	Samples  []Sample `json:"samples"`
}

// Sample is one repeat.
type Sample struct {
	Figures []Figure `json:"figures"`
	// Usage covers the first stretch that the clock ran for, and its peaks the whole repeat.
	Usage  usage.Reading `json:"usage,omitempty"`
	Tuning peer.Tuning   `json:"tuning,omitzero"`
	// Seconds is how long the repeat took, with its set-up.
	Seconds float64 `json:"seconds"`
}

// Figure is one measured value.
type Figure struct {
	Name  string  `json:"name"`
	Value float64 `json:"value"`
	Unit  string  `json:"unit"`
}

// Comparison sets the rates of two cases against each other.
type Comparison struct {
	Workload string `json:"workload"`
	Against  string `json:"against"`
	Reprise  string `json:"reprise_case"`
	Peer     string `json:"peer_case"`

	RepriseRate Spread  `json:"reprise_rate"`
	PeerRate    Spread  `json:"peer_rate"`
	Ratio       float64 `json:"ratio"`
	SameRun     bool    `json:"same_run"`
}

// Spread sums up the repeats of one figure.
type Spread struct {
	Median float64 `json:"median"`
	Min    float64 `json:"min"`
	Max    float64 `json:"max"`
	Runs   int     `json:"runs"`
}

// SpreadOf needs at least one value.
func SpreadOf(values []float64) Spread {
	sorted, n := slices.Sorted(slices.Values(values)), len(values)
	return Spread{Median: (sorted[(n-1)/2] + sorted[n/2]) / 2, Min: sorted[0], Max: sorted[n-1], Runs: n}
}

// Percentile is the least value that the given share of values do not exceed.
func Percentile(values []time.Duration, share float64) time.Duration {
	return slices.Sorted(slices.Values(values))[int(math.Ceil(share*float64(len(values))))-1]
}

func (s Series) spread(value func(Sample) float64) Spread {
	values := make([]float64, len(s.Samples))
	for i, sample := range s.Samples {
		values[i] = value(sample)
	}
	return SpreadOf(values)
}

func (s Series) figure(name string) Spread {
	return s.spread(func(sample Sample) float64 {
		return sample.Figures[slices.IndexFunc(sample.Figures, func(f Figure) bool { return f.Name == name })].Value
	})
}

func (r *Results) index(name string) int {
	return slices.IndexFunc(r.Series, func(s Series) bool { return s.Case == name })
}

// Drop forgets a case.
func (r *Results) Drop(name string) {
	r.Series = slices.DeleteFunc(r.Series, func(s Series) bool { return s.Case == name })
}

// Add appends a repeat to its Series, which it first replaces if that is from another run.
func (r *Results) Add(s Series, sample Sample) {
	if i := r.index(s.Case); i < 0 || !r.Series[i].Run.Started.Equal(s.Run.Started) {
		r.Drop(s.Case)
		r.Series = append(r.Series, s)
	}
	kept := &r.Series[r.index(s.Case)]
	kept.Samples = append(kept.Samples, sample)
}

// Arrange keeps the named cases, in that order, and works out the comparisons that have both their sides.
func (r *Results) Arrange(cases []string, comparisons []Comparison) {
	var ordered []Series
	for _, name := range cases {
		if i := r.index(name); i >= 0 {
			ordered = append(ordered, r.Series[i])
		}
	}
	r.Series, r.Comparisons = ordered, nil
	for _, c := range comparisons {
		ours, theirs := r.index(c.Reprise), r.index(c.Peer)
		if ours < 0 || theirs < 0 {
			continue
		}
		c.RepriseRate, c.PeerRate = r.Series[ours].figure(Rate), r.Series[theirs].figure(Rate)
		c.Ratio = c.RepriseRate.Median / c.PeerRate.Median
		c.SameRun = r.Series[ours].Run.Started.Equal(r.Series[theirs].Run.Started)
		r.Comparisons = append(r.Comparisons, c)
	}
}

// Load gives empty Results for a file that does not exist.
func Load(path string) (*Results, error) {
	var r Results
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return &r, nil
	}
	if err == nil {
		err = json.Unmarshal(data, &r)
	}
	if err != nil {
		return nil, fmt.Errorf("read the results in %s: %w", path, err)
	}
	return &r, nil
}

// WriteJSON writes what Load reads.
func (r *Results) WriteJSON(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", " ")
	return encoder.Encode(r)
}

// Save replaces the file at path.
func (r *Results) Save(path string) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(r.WriteJSON(file), file.Close())
}
