package console_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/test/e2e"
	"github.com/reprise-mq/reprise/test/kit/brokertest"
	"github.com/reprise-mq/reprise/test/kit/stacktest"
)

// dictionary reads one of the objects in zh.js.
func dictionary(t *testing.T, name string) (entries map[string]string) {
	source, err := os.ReadFile("assets/js/zh.js")
	require.NoError(t, err)
	_, object, _ := strings.Cut(string(source), "export const "+name+" = ")
	object, _, _ = strings.Cut(object, ",\n};")
	require.NoError(t, json.Unmarshal([]byte(object+"}"), &entries))
	return entries
}

// phraseAt reads the template that source starts inside of, and numbers its values as the console does.
func phraseAt(source string) string {
	var phrase strings.Builder
	values, depth := 0, 0
	for i := 0; depth > 0 || source[i] != '`'; i++ {
		switch {
		case depth == 0 && strings.HasPrefix(source[i:], "${"):
			fmt.Fprintf(&phrase, "{%d}", values)
			values, depth, i = values+1, 1, i+1
		case depth == 0:
			phrase.WriteByte(source[i])
		case source[i] == '{':
			depth++
		case source[i] == '}':
			depth--
		}
	}
	return phrase.String()
}

// matchesIn returns, for each match in the files, the text from its first group on.
func matchesIn(t *testing.T, pattern string, globs ...string) (found []struct{ group, rest string }) {
	for _, glob := range globs {
		paths, err := filepath.Glob(glob)
		require.NoError(t, err)
		for _, path := range paths {
			source, err := os.ReadFile(path)
			require.NoError(t, err)
			for _, at := range regexp.MustCompile(pattern).FindAllSubmatchIndex(source, -1) {
				found = append(found, struct{ group, rest string }{string(source[at[2]:at[3]]), string(source[at[1]:])})
			}
		}
	}
	require.NotEmpty(t, found, pattern)
	return found
}

func TestEveryPhraseIsTranslatedWithItsValues(t *testing.T) {
	chinese, used := dictionary(t, "phrases"), map[string]bool{}
	for _, match := range matchesIn(t, "\\b(t`)", "assets/js/*.js", "assets/js/*/*.js") {
		used[phraseAt(match.rest)] = true
	}
	require.Equal(t, slices.Sorted(maps.Keys(used)), slices.Sorted(maps.Keys(chinese)))
	value := regexp.MustCompile(`\{\d+\}`)
	for english, translated := range chinese {
		require.NotEmpty(t, translated, english)
		require.ElementsMatch(t, value.FindAllString(english, -1), value.FindAllString(translated, -1), english)
	}
}

func TestEveryStateReasonAndActionHasAChineseName(t *testing.T) {
	chinese := dictionary(t, "names")
	for _, match := range slices.Concat(
		matchesIn(t, `json:"(?:state|result|outcome|breaker)" enum:"([a-z_,]+)"`, "../../view/*.go"),
		matchesIn(t, `Reason = "([a-z_]+)"`, "../../route/*.go"),
		matchesIn(t, `(?:\bby|change\(ctx, [\w.]+\)), "([a-z_]+)"[,)]`, "../../store/*.go", "../../redrive/*.go", "../../transfer/*.go", "../../service/*.go", "../*.go"),
	) {
		for name := range strings.SplitSeq(match.group, ",") {
			require.NotEmpty(t, chinese[name], name)
		}
	}
}

func TestTheRunbooksIncidentIsWorkedInChinese(t *testing.T) {
	t.Parallel()
	functionURL, broker := functionServer(t), brokertest.Shared(t)
	topic := broker.Subscription(t, 2).Topic
	d := e2e.New(t, stacktest.Shared(t), fmt.Sprintf(`
alerts: {interval: 1s, language: zh}
routes:
  orders: {source: {consume: {topic: %s, group: %[1]s}}, target: {http: {url: "%s/orders"}}, retry: {max_retries: 0}}`, topic, functionURL))
	d.Start("serve")
	b := newBrowserIn(t, "zh-CN")
	b.open(functionURL)
	b.click("Break the gateway")
	b.see("Every order fails")
	publishOrders(t, broker, topic, "A", 120)

	b.open(d.URL)
	b.see("路由 orders 出现新的失败原因", "死信激增", "主要的失败原因")
	b.click("暂停")
	b.confirm("暂停")
	b.see("orders 已暂停")
	b.click("死信")
	b.see("120 条死信", "重试次数用完")
	b.click("失败原因")
	b.click("重投")
	b.fill("reason", "网关已修复")
	b.confirm("预览")
	jobURL := evaluate[string](b, "location.href")

	b.open(functionURL)
	b.click("Fix the gateway")
	b.see("The payment gateway works")
	b.open(d.URL)
	b.click("继续")
	b.confirm("继续")
	b.open(jobURL)
	b.click("启动：重投 120 条消息")
	b.see("试投通过", "120 条已解决")
	b.click("查找消息")
	b.fill("q", "A7"+kb.Enter)
	b.see("已解决", "2 次投递")
	b.click("审计日志")
	b.see("网关已修复", "任务完成")

	b.click("English")
	b.see("Audit trail", "Finish job")
	b.open(functionURL)
	b.see("charged 120 and failed 120 times")
}
