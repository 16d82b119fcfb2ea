// Package cause folds an error's text into a short form that like failures share.
// docs/causes.md states what a cause keeps and what it never holds.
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
	maxPlace  = 50
	// examined is how much of a line is read. It bounds the number of searches in the message.
	examined = 600
)

// Of returns the cause of an error: the line that says what went wrong, with IDs, numbers and times folded away.
// Causes are shown in Temporal, logs and alerts, so what the error copies from the message's body, properties or
// keys, and anything that looks like a secret, goes too.
func Of(errorText string, m *reprise.Message) string {
	return foldFailure(errorText, (&privateText{message: m}).hide)
}

// foldFailure has hide take what is private out of each line.
func foldFailure(errorText string, hide func(line string) string) string {
	status, answer := cutStatus(errorText)
	failure := readFailure(answer)

	cause := strings.TrimSpace(status + fold(failure.line, hide))
	if cause == "" {
		return "no error was given"
	}
	if place := fold(failure.place, hide); place != "" {
		place = " at " + Shorten(place, maxPlace)
		cause = Shorten(cause, maxLength-len(place)) + place
	}
	if wrapper := fold(failure.wrapper, hide); wrapper != "" {
		cause += " (in " + wrapper + ")"
	}
	return Shorten(cause, maxLength)
}

// fold takes out of one line all that is private or differs from one message to the next.
func fold(line string, hide func(string) string) string {
	if line == "" {
		return ""
	}
	line = foldBrackets(hide(line[:min(len(line), examined)]))
	line = foldWords(line)
	if isTidyASCII(line) {
		return line
	}
	words := strings.FieldsFunc(strings.ToValidUTF8(line, ""), func(r rune) bool {
		return unicode.IsSpace(r) || unicode.IsControl(r)
	})
	return strings.Join(words, " ")
}

// isTidyASCII is true of printable ASCII with single spaces between its words, which most lines are.
func isTidyASCII(line string) bool {
	previous := byte(' ')
	for _, b := range []byte(line) {
		if b < ' ' || b > '~' || b == ' ' && previous == ' ' {
			return false
		}
		previous = b
	}
	return previous != ' '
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
