// Package view holds what Reprise shows of its messages, routes, jobs and alerts,
// and the filter that selects messages. The store fills these types in, and the API
// and the CLI print them, so their JSON names are public. A field that can hold
// a part of a message's body or properties is tagged content:"true", which keeps it from the role monitor.
package view

// Page asks for part of a list.
type Page struct {
	Limit  int    `query:"limit" default:"50" minimum:"1" maximum:"1000"`
	Cursor string `query:"cursor" doc:"The next field of the page before."`
}
