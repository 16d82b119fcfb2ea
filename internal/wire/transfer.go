package wire

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"strconv"
)

// The formats of an export.
const (
	FormatJSONL = "jsonl"
	FormatCSV   = "csv"
	FormatXLSX  = "xlsx"
)

// SelectedHeader on an export's response says how many dead letters matched.
const SelectedHeader = "Reprise-Selected"

// ImportOptions are the query of an import.
type ImportOptions struct {
	Route           string `query:"route" doc:"Where the rows go. The default is the route that each row names or, for the dashboard's spreadsheet, the one that reads the row's consumer group."`
	Reason          string `query:"reason" doc:"For the audit trail."`
	TimeZone        string `query:"time_zone" doc:"The dashboard server's zone, such as Asia/Shanghai or +08:00. Without it the spreadsheet's times are left out."`
	TrustProperties bool   `query:"trust_properties" doc:"Where the spreadsheet's properties are ambiguous, keep what is in brackets or quotes as one value."`
}

// Query is the options as a query string.
func (o ImportOptions) Query() url.Values {
	return url.Values{
		"route": {o.Route}, "reason": {o.Reason}, "time_zone": {o.TimeZone},
		"trust_properties": {strconv.FormatBool(o.TrustProperties)},
	}
}

// ParseImportOptions undoes Query, and refuses a name that it does not know.
func ParseImportOptions(query url.Values) (ImportOptions, error) {
	o := ImportOptions{Route: query.Get("route"), Reason: query.Get("reason"), TimeZone: query.Get("time_zone")}
	for name := range query {
		if !o.Query().Has(name) {
			return o, fmt.Errorf("an import has no option %q: /openapi.json lists them", name)
		}
	}
	var err error
	if o.TrustProperties, err = strconv.ParseBool(cmp.Or(query.Get("trust_properties"), "false")); err != nil {
		return o, errors.New("trust_properties must be true or false")
	}
	return o, nil
}

// ImportResult is what an import did with each row of a file.
type ImportResult struct {
	Added      int64    `json:"added"`
	Present    int64    `json:"already_present"`
	Bad        int64    `json:"bad"`
	BadRows    []BadRow `json:"bad_rows" doc:"The first 10,000 of the rows that were refused."`
	Incomplete bool     `json:"incomplete" doc:"The file lacks lines of the export that it came from."`
	Notes      []string `json:"notes,omitempty" doc:"What to know before redriving the rows."`
}

// BadRow is a row that an import refused.
type BadRow struct {
	Row   int    `json:"row" doc:"Its line or row number in the file, from 1."`
	Error string `json:"error"`
}
