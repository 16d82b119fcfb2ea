package wire

import (
	"time"

	"github.com/reprise-mq/reprise/internal/view"
)

// BulkRequest changes every message that matches a filter.
type BulkRequest struct {
	Filter     view.Filter `json:"filter,omitzero"`
	All        bool        `json:"all,omitempty" doc:"Must be true when the filter is empty."`
	Reason     string      `json:"reason,omitempty" maxLength:"2000" doc:"For the audit trail."`
	AsOf       time.Time   `json:"as_of,omitzero" doc:"Leaves out messages that have changed state since. Take it from the overview before you count."`
	Generation int         `json:"generation,omitempty" minimum:"1" doc:"With one ID: the generation that you saw. If nothing is changed, the answer is 409."`
}

// JobRequest freezes the parked messages that match a filter as a job's selection.
type JobRequest struct {
	Filter view.Filter `json:"filter,omitzero"`
	All    bool        `json:"all,omitempty" doc:"Must be true when the filter is empty."`
	Start  bool        `json:"start,omitempty" doc:"Start at once. Otherwise the job is a preview until it is started."`
	Reason string      `json:"reason,omitempty" maxLength:"2000"`
	view.JobOptions
}

// EditRequest changes a parked message. What it leaves out stays as it is.
type EditRequest struct {
	Generation       int               `json:"generation" minimum:"1" doc:"The generation that the editor saw. If the message has changed since, the answer is 409."`
	Body             *string           `json:"body,omitempty"`
	BodyBase64       []byte            `json:"body_base64,omitempty"`
	SetProperties    map[string]string `json:"set_properties,omitempty"`
	RemoveProperties []string          `json:"remove_properties,omitempty"`
	Redrive          bool              `json:"redrive,omitempty" doc:"Redrive this version, in the same transaction."`
	NewRound         bool              `json:"new_round,omitempty" doc:"If the redrive fails, give it the whole schedule again."`
	Reason           string            `json:"reason,omitempty" maxLength:"2000"`
}

// Overview is the state of every route.
type Overview struct {
	Routes            []view.Route `json:"routes"`
	TemporalUI        string       `json:"temporal_ui,omitempty" doc:"The Temporal UI's base URL, if the service knows it."`
	TemporalNamespace string       `json:"temporal_namespace"`
	Now               time.Time    `json:"now"`

	Replicas      []view.Replica `json:"replicas,omitempty" doc:"Absent for a caller who is limited to some routes."`
	ConfigRefused bool           `json:"config_refused,omitempty" doc:"A process has refused a new configuration, and runs its old one."`
	ConfigsDiffer bool           `json:"configs_differ,omitempty" doc:"Processes on one task queue run different configurations."`
}
