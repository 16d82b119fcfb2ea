// Package wire holds the requests and responses of the HTTP API, which the server
// and the CLI share. docs/api.md lists the endpoints, and /openapi.json the types
// of each. A view.Filter is the query string of a GET (Filter.Query) and part of the
// JSON body of a POST. Every failure is a Problem.
package wire

// ActorHeader names the person behind a request to a service that has no
// tokens. Its value is percent-encoded, as by url.PathEscape.
const ActorHeader = "Reprise-Actor"

// MinSecretLength is the fewest characters that a token's secret may have.
const MinSecretLength = 16

// Role is a right that a token carries. Read includes monitor, and operate all the others.
type Role string

// The roles.
const (
	// RoleMonitor sees counts, states and causes, but nothing that can hold a part of a message's content.
	RoleMonitor Role = "monitor"
	RoleRead    Role = "read"
	RoleIngest  Role = "ingest"
	RoleOperate Role = "operate"
)

// Identity is who the service takes the caller to be.
type Identity struct {
	Actor   string   `json:"actor"`
	Roles   []Role   `json:"roles"`
	Routes  []string `json:"routes,omitempty" doc:"The routes that the caller is limited to, if any. * stands for any text."`
	Tokens  bool     `json:"tokens" doc:"Whether the service asks for tokens."`
	Version string   `json:"version"`
}

// Problem is the body of every failure, in the form of RFC 9457.
type Problem struct {
	Status int    `json:"status"`
	Title  string `json:"title"`
	Detail string `json:"detail" doc:"The cause and, where there is one, the fix."`
}

func (p *Problem) Error() string { return p.Detail }

// GetStatus is the HTTP status that the problem is sent with.
func (p *Problem) GetStatus() int { return p.Status }

// Why is the body of a change that needs nothing else.
type Why struct {
	Reason string `json:"reason,omitempty" maxLength:"2000" doc:"For the audit trail."`
}

// Count is how many messages match a filter.
type Count struct {
	Count int64 `json:"count"`
}
