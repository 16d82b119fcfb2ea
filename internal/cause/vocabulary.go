package cause

import (
	_ "embed"
	"strings"
	"unicode/utf8"
)

// vocabulary.txt has the words that errors are commonly made of. One of them stays in a cause although the message
// has it too, so add none that says something about a person. Any edit changes some causes, and so their IDs.
//
//go:embed vocabulary.txt
var vocabularyFile string

var vocabulary = func() map[string]bool {
	words := map[string]bool{}
	for word := range strings.FieldsSeq(vocabularyFile) {
		words[word] = true
	}
	return words
}()

const (
	minStem = 3
	// maxChineseWord is in characters.
	maxChineseWord = 4
)

// isCommon is true of single ASCII letters, and of the vocabulary's words in any case and with any regular ending.
func isCommon(word string) bool {
	word = strings.ToLower(word)
	if len(word) == 1 && isLower(word[0]) || vocabulary[word] {
		return true
	}
	for _, ending := range []string{"s", "es", "ed", "ing"} {
		stem, found := strings.CutSuffix(word, ending)
		if found && len(stem) >= minStem && (vocabulary[stem] || len(ending) > 1 && vocabulary[stem+"e"]) {
			return true
		}
	}
	return false
}

// commonPrefix is the length in bytes of the longest Chinese word of the vocabulary that text starts with.
func commonPrefix(text string) int {
	longest, end := 0, 0
	for range maxChineseWord {
		_, size := utf8.DecodeRuneInString(text[end:])
		end += size
		if vocabulary[text[:end]] {
			longest = end
		}
	}
	return longest
}
