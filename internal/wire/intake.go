package wire

// The limits of a request.
const (
	// MaxBodyBytes is RocketMQ's own default limit on a message's body.
	MaxBodyBytes = 4 << 20
	// MaxHeaderBytes bounds a message's ID, topic, tag, keys and properties together.
	MaxHeaderBytes    = 128 << 10
	MaxIntakeMessages = 100_000
	MaxRequestBytes   = 64 << 20
)

// IntakeRequest hands Reprise messages that have failed once.
type IntakeRequest struct {
	Messages []IntakeMessage `json:"messages"`
}

// IntakeMessage is one failed message. It has body or body_base64, not both.
type IntakeMessage struct {
	ID         string            `json:"id" doc:"The producer's message ID. Sending a message again under the same ID adds nothing."`
	Body       string            `json:"body,omitempty"`
	BodyBase64 []byte            `json:"body_base64,omitempty"`
	Topic      string            `json:"topic,omitempty"`
	Tag        string            `json:"tag,omitempty"`
	Keys       []string          `json:"keys,omitempty"`
	Properties map[string]string `json:"properties,omitempty"`
	Error      string            `json:"error,omitempty" doc:"Why it failed."`
}

// IntakeResult says what became of each message, in the request's order.
type IntakeResult struct {
	Accepted   int       `json:"accepted"`
	Duplicates int       `json:"duplicates"`
	Messages   []Receipt `json:"messages"`
}

// Receipt is what became of one message.
type Receipt struct {
	ID        int64  `json:"id,omitempty"`
	MessageID string `json:"message_id"`
	Status    string `json:"status" enum:"waiting,parked,duplicate,conflict"`
}

// ErrorReports say why consumers failed messages that they left to the broker.
type ErrorReports struct {
	Errors []ErrorReport `json:"errors" maxItems:"10000"`
}

// ErrorReport becomes the error of the message's dead letter, whichever of the two reaches Reprise first.
type ErrorReport struct {
	Group      string `json:"group" minLength:"1" maxLength:"255" doc:"The consumer group, with any namespace."`
	MessageID  string `json:"message_id" minLength:"1" maxLength:"1024"`
	BodySHA256 string `json:"body_sha256,omitempty" pattern:"^[0-9a-fA-F]{64}$" doc:"Tells apart batch members that share an ID."`
	Error      string `json:"error" minLength:"1" doc:"The first 64 KiB are read."`
}
