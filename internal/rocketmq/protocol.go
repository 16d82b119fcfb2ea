package rocketmq

// Request codes, from RocketMQ's RequestCode.
const (
	requestPull             = 11
	requestFindMessages     = 12
	requestQueryOffset      = 14
	requestCommitOffset     = 15
	requestUpsertTopic      = 17
	requestRuntimeInfo      = 28
	requestOffsetAt         = 29
	requestMaxOffset        = 30
	requestMinOffset        = 31
	requestViewMessage      = 33
	requestHeartbeat        = 34
	requestLeave            = 35
	requestSendBack         = 36
	requestGroupMembers     = 38
	requestMembersChanged   = 40
	requestLockQueues       = 41
	requestUnlockQueues     = 42
	requestAllOffsets       = 43
	requestCheckFilter      = 46
	requestRoute            = 105
	requestClusterInfo      = 106
	requestUpsertGroup      = 200
	requestAllGroups        = 201
	requestGroupConnections = 203
	requestAllTopics        = 206
	requestResetOffsets     = 220
	requestRunningInfo      = 307
	requestSend             = 310
	requestGroupSettings    = 352
)

// Response statuses, from RocketMQ's ResponseCode.
const (
	statusOK              = 0
	statusSystemError     = 1
	statusNotSupported    = 3
	statusFlushTimeout    = 10
	statusNoReplica       = 11
	statusReplicaTimeout  = 12
	statusMessageIllegal  = 13
	statusNoPermission    = 16
	statusNoTopic         = 17
	statusNoNewMessage    = 19
	statusNoneMatched     = 20
	statusOffsetMoved     = 21
	statusNotFound        = 22
	statusBadSubscription = 23
	statusNoGroup         = 26
	statusGroupOffline    = 206
)

// Bits of a topic's permission.
const (
	permWrite = 2
	permRead  = 4
)

// Bits of a stored message's system flag.
const (
	flagCompressed  = 1
	flagBornHostV6  = 1 << 4
	flagStoreHostV6 = 1 << 5
)

const (
	retryPrefix      = "%RETRY%"
	deadLetterPrefix = "%DLQ%"
	// autoCreateTopic has a route on the brokers that create a topic at its first message.
	autoCreateTopic = "TBW102"
	// everyBrokersTopic is made by each broker for itself. Through a proxy, only its route lists the brokers.
	everyBrokersTopic = "SELF_TEST_TOPIC"
	// proxiesTopic exists once a proxy has run in cluster mode.
	proxiesTopic = "DefaultHeartBeatSyncerTopic"
	// ToolsGroup exists on every broker, for reading messages without being a consumer.
	ToolsGroup = "TOOLS_CONSUMER"
)
