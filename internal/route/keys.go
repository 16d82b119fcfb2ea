package route

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/reprise-mq/reprise"
)

// isKeySource reports whether text says where in a message to find a key: "keys", "property:NAME" or "json:PATH".
func isKeySource(text string) bool {
	kind, argument, _ := strings.Cut(text, ":")
	return text == "keys" || (kind == "property" || kind == "json") && argument != ""
}

// readKey is empty when there is no source, or m lacks the key.
func readKey(source string, m *reprise.Message) string {
	switch kind, argument, _ := strings.Cut(source, ":"); kind {
	case "property":
		return m.Properties[argument]
	case "keys":
		// Blank keys sort first, and are no key.
		return strings.TrimLeft(strings.Join(slices.Sorted(slices.Values(m.Keys)), "\x00"), "\x00")
	case "json":
		value := gjson.GetBytes(m.Body, strings.TrimPrefix(argument, "$."))
		if value.Type == gjson.Number {
			// Long IDs would merge if they went through a float.
			return value.Raw
		}
		return value.String()
	}
	return ""
}
