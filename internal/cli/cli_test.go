package cli

import (
	"encoding/json"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/reprise-mq/reprise/internal/view"
)

// run runs a command that must not need the service: its address is not a valid one.
func run(args ...string) (string, error) {
	var out strings.Builder
	a := &app{in: strings.NewReader(""), out: &out, errOut: &out}
	root := a.root()
	root.SetArgs(append([]string{"--url", "none"}, args...))
	err := root.Execute()
	return out.String(), err
}

// words splits a command line as a shell would, for lines whose only quoting is "...".
func words(line string) []string {
	var all []string
	for i, part := range strings.Split(line, `"`) {
		if i%2 == 1 {
			all = append(all, part)
		} else {
			all = append(all, strings.Fields(part)...)
		}
	}
	return all
}

func TestEveryCommandHasExamplesThatParse(t *testing.T) {
	t.Parallel()
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		require.NotEmpty(t, cmd.Example, cmd.CommandPath())
		for line := range strings.Lines(cmd.Example) {
			_, line, isCommand := strings.Cut(line, "reprise ")
			if !isCommand {
				continue
			}
			if end := strings.IndexAny(line, "|>#"); end >= 0 {
				line = line[:end]
			}
			found, rest, err := (&app{}).root().Find(words(line))
			require.NoError(t, err, line)
			require.False(t, found.FParseErrWhitelist.UnknownFlags, "%s names only a group of commands", line)
			require.NoError(t, found.ParseFlags(rest), line)
			require.NoError(t, found.ValidateArgs(found.Flags().Args()), line)
			require.NoError(t, found.ValidateFlagGroups(), line)
		}
		for _, child := range cmd.Commands() {
			visit(child)
		}
	}
	visit((&app{}).root())
}

func TestMistakesAreRefusedBeforeAnyRequest(t *testing.T) {
	t.Parallel()
	for line, want := range map[string]string{
		`dlq lst --route a`:                "did you mean `reprise dlq list`",
		`dlq list --route ""`:              "would match everything",
		`dlq list --route a --route b`:     "takes one value",
		`dlq list --since 03/01/2026`:      "write an age",
		`dlq list --state gone`:            "use one of parked",
		`dlq list --limit -1`:              "whole number",
		`jobs show`:                        "give one JOB",
		`policy show --schedule "1s soon"`: "is not a duration",
	} {
		_, err := run(words(line)...)
		require.ErrorContains(t, err, want, line)
	}
}

func TestTimeFilters(t *testing.T) {
	t.Parallel()
	now := time.Date(2026, 3, 10, 12, 0, 0, 0, time.FixedZone("", 8*3600))
	for text, want := range map[string]string{
		"2h":                        "2026-03-10T02:00:00Z",
		"3d":                        "2026-03-07T04:00:00Z",
		"2026-03-01":                "2026-02-28T16:00:00Z",
		"2026/3/1 14:30":            "2026-03-01T06:30:00Z",
		"2026-03-01 14:30:05":       "2026-03-01T06:30:05Z",
		"2026-03-01T14:30:05.25Z":   "2026-03-01T14:30:05.25Z",
		"2026-03-01t14:30:05-05:00": "2026-03-01T19:30:05Z",
	} {
		at, err := parseMoment(text, now)
		require.NoError(t, err, text)
		require.Equal(t, want, at.UTC().Format(time.RFC3339Nano), text)
	}
}

func TestTablesAlignWideCharacters(t *testing.T) {
	t.Parallel()
	var out strings.Builder
	table := newTable(&out, "ROUTE", "ERROR")
	table.add("订单支付", "a\nb")
	table.add("pay", "")
	require.NoError(t, table.flush())
	require.Equal(t, "ROUTE     ERROR\n订单支付  a\\nb\npay       -\n", out.String())
}

func TestNoTextCanControlTheTerminal(t *testing.T) {
	t.Parallel()
	pieces := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{"\x1b[2J", "\r", "\x7f", "\u009b", "\x9b", "\u202e", "\U000e0041", "\n"}))
	isControl := func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOf(pieces).Draw(t, "pieces"), "")
		page := describe(view.Message{
			Summary:    view.Summary{MessageID: text, Error: text, Cause: text, Keys: []string{text}},
			Body:       view.Body{Text: text},
			Properties: map[string]string{text: text},
			History:    []view.Attempt{{Error: text}},
		})
		require.True(t, utf8.ValidString(page) && !strings.ContainsFunc(page, isControl), "%q", page)

		var line strings.Builder
		var decoded string
		require.NoError(t, writeJSON(&line, text))
		require.False(t, strings.ContainsFunc(line.String(), isControl), "%q", line.String())
		require.NoError(t, json.Unmarshal([]byte(line.String()), &decoded))
		require.Equal(t, string([]rune(text)), decoded)
	})
}

func TestPolicyShowPrintsWaitsAndTotal(t *testing.T) {
	t.Parallel()
	out, err := run("policy", "show", "--schedule", "1s 5s", "--max-retries", "3")
	require.NoError(t, err)
	require.Equal(t, `Policy: schedule
RETRY  WAIT  ELAPSED
1      1s    1s
2      5s    6s
3      5s    11s
Total: 11s of waiting. A message is parked if retry 3 fails.
`, out)

	out, err = run("policy", "show", "--preset", "rocketmq")
	require.NoError(t, err)
	require.Contains(t, out, "Total: 4h45m40s")

	out, err = run("policy", "show", "orders", "--config", "../config/testdata/full.yaml")
	require.NoError(t, err)
	require.Contains(t, out, "Route orders, policy: property:biz_type=payment")
}
