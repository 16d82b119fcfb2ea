package view

import "time"

// Replica is a running process of the service.
type Replica struct {
	Name      string    `json:"name" doc:"Its host and process ID."`
	Role      string    `json:"role"`
	Version   string    `json:"version"`
	TaskQueue string    `json:"task_queue"`
	Config    string    `json:"config" doc:"A digest of the configuration file that it runs."`
	LoadedAt  time.Time `json:"loaded_at"`
	Error     string    `json:"error,omitempty" content:"true" doc:"Why it refused a newer file."`
}
