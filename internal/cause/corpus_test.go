package cause_test

import (
	"bytes"
	"encoding/json"
	"maps"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/cause"
)

// grouping names the bugs of a corpus that share a cause with another bug, and those that have several causes.
func grouping(t *testing.T, files ...string) (merged, split []string) {
	causesOf, bugsOf := map[string]map[string]bool{}, map[string]map[string]bool{}
	add := func(sets map[string]map[string]bool, key, member string) {
		if sets[key] == nil {
			sets[key] = map[string]bool{}
		}
		sets[key][member] = true
	}
	for _, file := range files {
		content, err := os.ReadFile("testdata/" + file)
		require.NoError(t, err)
		for line := range bytes.Lines(content) {
			var sample struct{ Bug, Body, Error string }
			require.NoError(t, json.Unmarshal(line, &sample))
			got := cause.Of(sample.Error, &reprise.Message{Body: []byte(sample.Body)})
			add(causesOf, sample.Bug, got)
			add(bugsOf, got, sample.Bug)
		}
	}
	require.NotEmpty(t, causesOf)
	for _, bug := range slices.Sorted(maps.Keys(causesOf)) {
		causes := slices.Sorted(maps.Keys(causesOf[bug]))
		t.Logf("%s: %q", bug, causes)
		if slices.ContainsFunc(causes, func(c string) bool { return len(bugsOf[c]) > 1 }) {
			merged = append(merged, bug)
		}
		if len(causes) > 1 {
			split = append(split, bug)
		}
	}
	t.Logf("%d bugs: merged %v, split %v", len(causesOf), merged, split)
	return merged, split
}

// docs/causes.md says how the corpus was made. Tune on tuning.jsonl only, so that heldout.jsonl remains a measure.
func TestEachBugOfTheCorpusIsOneCause(t *testing.T) {
	for name, files := range map[string][]string{
		"tuning": {"tuning.jsonl"}, "held out": {"heldout.jsonl"}, "together": {"tuning.jsonl", "heldout.jsonl"},
	} {
		t.Run(name, func(t *testing.T) {
			merged, split := grouping(t, files...)
			assert.Empty(t, merged)
			assert.Empty(t, split)
		})
	}
}
