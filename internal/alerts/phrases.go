package alerts

import "cmp"

// phrases are the formats of the alerts' summaries in one language. What they quote, such as a cause, is not translated.
type phrases struct {
	breaker, failing, surge, expired, blocked, backlog, paused string
	newCause, newCauses, parked, more                          string
	trouble, database, test                                    string
}

func (c Config) phrases() phrases { return languages[cmp.Or(c.Language, "en")] }

// The Chinese was written by a language model.
var languages = map[string]phrases{
	"en": {
		breaker: "Route %s is held, with %d waiting, because its target is unreachable: %s",
		failing: "Route %s is failing nearly every attempt, with %d waiting. " +
			"Fix its target or pause it, before they use up their retries",
		surge: "Route %s has parked %d messages in the last %s",
		expired: "Route %s has parked %d hand-backs again, because the broker no longer has them " +
			"and their group had not read them. Start the group's consumers, and redrive them",
		blocked: "Route %s has %d messages blocked behind dead letters (order keys: %d). " +
			"They go on once those are redriven or discarded",
		backlog: "Route %s has a growing backlog: from %d to %d waiting in %s",
		database: "Reprise cannot write to Postgres, so nothing " +
			"is delivered or retried. Messages wait in RocketMQ, and HTTP intake answers 503",
		paused:    ". The route is paused",
		newCause:  "Route %s has a new cause: %s",
		newCauses: "Route %s has %d new causes: %s",
		parked:    "%s (%d parked)",
		more:      "and %d more",
		trouble:   "Route %s: %s",
		test:      "This is a test alert, sent by %s",
	},
	"zh": {
		breaker: "路由 %s 已熔断，%d 条消息在等待，因为目标不可达：%s",
		failing: "路由 %s 的投递几乎全部失败，%d 条消息在等待。请在重试次数用完之前修复目标，或暂停该路由",
		surge:   "路由 %s 有 %d 条消息在最近 %s 内进入死信队列",
		expired: "路由 %s 有 %d 条已交还的消息重新进入死信队列：消费者组还没有读到，Broker 上就已经没有它们了。" +
			"请启动该组的消费者，然后重投",
		blocked:   "路由 %s 有 %d 条消息被 %d 个顺序键的死信阻塞。重投或丢弃这些死信后，它们才会继续",
		backlog:   "路由 %s 的积压在增长：等待中的消息从 %d 条增至 %d 条，用时 %s",
		database:  "Reprise 无法写入 Postgres，投递和重试都已停止。消息留在 RocketMQ 中等待，HTTP 接入返回 503",
		paused:    "。该路由已暂停",
		newCause:  "路由 %s 出现新的失败原因：%s",
		newCauses: "路由 %s 出现 %d 个新的失败原因：%s",
		parked:    "%s（%d 条死信）",
		more:      "另有 %d 个",
		trouble:   "路由 %s 需要处理：%s",
		test:      "这是一条测试告警，由 %s 发出",
	},
}
