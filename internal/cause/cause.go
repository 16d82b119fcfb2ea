// Package cause folds an error's text into a short form that like failures share.
package cause

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"
	"unicode"

	"github.com/reprise-mq/reprise"
)

const (
	maxLength = 160
	// examined bounds the work done per error.
	examined = 600
)

// Of returns the cause of an error: its first line, with IDs, numbers and times
// folded away. Causes are shown in Temporal and in alerts, so what the error
// copies from the message's body, and anything that looks like a secret, goes too.
func Of(errorText string, m *reprise.Message) string {
	line, _, _ := strings.Cut(strings.TrimSpace(errorText), "\n")
	line = foldWords(foldBrackets((&privateText{message: m}).hide(line[:min(len(line), examined)])))
	words := strings.FieldsFunc(strings.ToValidUTF8(line, ""), func(r rune) bool {
		return unicode.IsSpace(r) || unicode.IsControl(r)
	})
	if len(words) == 0 {
		return "no error was given"
	}
	return Shorten(strings.Join(words, " "), maxLength)
}

// ID is a short handle for a cause, for filters and links.
func ID(cause string) string {
	sum := sha256.Sum256([]byte(cause))
	return hex.EncodeToString(sum[:6])
}

// Shorten cuts text to at most limit bytes, between characters, and marks the cut.
func Shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit-len("…")], "") + "…"
}
