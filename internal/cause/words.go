package cause

import (
	"slices"
	"strings"
)

// codeLabels come before a number that tells failures apart, and so is kept.
var codeLabels = []string{"http", "status", "code", "sqlstate"}

const maxCode = 5

func isDigit(b byte) bool { return b >= '0' && b <= '9' }
func isLower(b byte) bool { return b >= 'a' && b <= 'z' }
func isUpper(b byte) bool { return b >= 'A' && b <= 'Z' }
func inWord(b byte) bool  { return isDigit(b) || isLower(b) || isUpper(b) || b == '_' }

// foldWords replaces the words that differ from one message to the next.
func foldWords(line string) string {
	var (
		folded   strings.Builder
		previous string
	)
	folded.Grow(len(line))
	for line != "" {
		end := wordEnd(line)
		if end == 0 {
			folded.WriteByte(line[0])
			line = line[1:]
			continue
		}
		word := line[:end]
		if placeholder := placeholderFor(word); placeholder != "" && !isCode(previous, word) {
			folded.WriteString(placeholder)
		} else {
			folded.WriteString(word)
		}
		previous, line = word, line[end:]
	}
	return folded.String()
}

func isCode(previous, word string) bool {
	return len(word) <= maxCode && slices.ContainsFunc(codeLabels, func(label string) bool {
		return strings.EqualFold(label, previous)
	})
}

func isNumber(word string) bool { return strings.Trim(word, "0123456789") == "" }

// wordEnd takes in the punctuation inside IDs, addresses and times.
func wordEnd(line string) int {
	for i := range len(line) {
		if inWord(line[i]) {
			continue
		}
		if i == 0 || i+1 == len(line) || !inWord(line[i+1]) {
			return i
		}
		betweenDigits := isDigit(line[i-1]) && isDigit(line[i+1])
		if line[i] != '-' && line[i] != '.' && (!betweenDigits || !strings.Contains(":+/", line[i:i+1])) {
			return i
		}
	}
	return len(line)
}

// placeholderFor is empty for an ordinary word.
func placeholderFor(word string) string {
	var digits, humps int
	for i := range len(word) {
		if isDigit(word[i]) {
			digits++
		} else if i > 0 && isUpper(word[i]) && isLower(word[i-1]) {
			humps++
		}
	}
	switch {
	case digits == 0 && (humps < 3 || len(word) > 4*humps):
		// A random ID changes case far more often than a name like NullPointerException.
		return ""
	case len(word) >= 8 && isDigit(word[0]) && (word[2] == ':' || word[4] == word[7] && (word[4] == '-' || word[4] == '/')):
		return "<time>"
	case digits > 0 && strings.Trim(strings.TrimRight(word, "hmnus"), "0123456789.") == "":
		return "<n>"
	}
	return "<id>"
}
