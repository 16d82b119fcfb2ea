package cause

import (
	"strings"
	"unicode/utf8"
)

// A token is a word of an error's line, or one character of a script that has no spaces.
type token struct {
	start, end int
	kind       kind
	// alone is set for a single character that is a token by itself.
	alone  bool
	hidden bool
}

type kind int

const (
	// uncommon tokens could be anybody's data.
	uncommon kind = iota
	// common tokens are in the vocabulary.
	common
	// variable tokens are those that foldWords replaces anyway.
	variable
)

// marks are what earlier steps have put into the line.
var marks = []string{valueMark, "<body>", "<secret>", "<email>"}

func tokenize(line string) []token {
	var (
		tokens = make([]token, 0, 16)
		// previous and word are the last two words as foldWords will see them, and word ends at wordEnds.
		previous, word string
		wordEnds       int
		// commonEnds is where the latest Chinese word of the vocabulary ends.
		commonEnds int
	)
	for i := 0; i < len(line); {
		if size := markLength(line[i:]); size > 0 {
			i += size
			word = ""
			continue
		}
		startsWord := i >= wordEnds && inWord(line[i])
		if startsWord {
			wordEnds = i + wordEnd(line[i:])
			previous, word = word, line[i:wordEnds]
		}
		r, size := utf8.DecodeRuneInString(line[i:])
		t := token{start: i, end: i + size}
		switch {
		case startsWord && placeholderFor(word) != "":
			t.end, t.kind = wordEnds, variable
			if isCode(previous, word) {
				t.kind = kindOfCode(word)
			}
		case standsAlone(r):
			t.alone = true
			commonEnds = max(commonEnds, i+commonPrefix(line[i:]))
			if i < commonEnds {
				t.kind = common
			}
		case inSpacedWord(r):
			t.end = i + spacedWordLength(line[i:])
			if isCommon(line[i:t.end]) {
				t.kind = common
			}
		default:
			i += size
			continue
		}
		tokens = append(tokens, t)
		i = t.end
	}
	return tokens
}

func markLength(text string) int {
	if text[0] == '<' {
		for _, mark := range marks {
			if strings.HasPrefix(text, mark) {
				return len(mark)
			}
		}
	}
	return 0
}

// kindOfCode counts HTTP's error statuses as common words, since any body may have the number 500 in it.
func kindOfCode(code string) kind {
	if len(code) == 3 && isNumber(code) && (code[0] == '4' || code[0] == '5') {
		return common
	}
	return uncommon
}

func spacedWordLength(text string) int {
	length := 0
	for length < len(text) {
		r, size := utf8.DecodeRuneInString(text[length:])
		if !inSpacedWord(r) {
			break
		}
		length += size
	}
	return length
}

// humps splits "userNotFound" into "user", "Not" and "Found".
func humps(word string) []string {
	var parts []string
	start := 0
	for i := 1; i < len(word); i++ {
		if isUpper(word[i]) && (isLower(word[i-1]) || isUpper(word[i-1]) && i+1 < len(word) && isLower(word[i+1])) {
			parts = append(parts, word[start:i])
			start = i
		}
	}
	return append(parts, word[start:])
}
