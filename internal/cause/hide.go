package cause

import (
	"bytes"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/reprise-mq/reprise"
)

const (
	// minInner is the fewest letters that count as a copy when they are only a part of another word.
	minInner = 4
	// A compound has two parts of at least minPart bytes, and at most maxCompound in all.
	minPart, maxCompound = 3, 30

	// Common words alone count as a copy from these lengths, in which a word is 2 and a Chinese character 1.
	minCommonValue  = 3 // when they are a whole value
	minCommonPhrase = 8 // when they are a part of one
)

var valueLabels = []string{"status", "state", "type", "kind", "mode", "action", "name"}

// comparison is one line of an error, held against the text of its message.
type comparison struct {
	line    string
	tokens  []token
	text    plainText
	message *reprise.Message
	// anyUncommon saves searches: without such a token, a number has nothing to belong to.
	anyUncommon bool
}

// hideWords replaces the words that line shares with text. An uncommon word always goes. A common word is as likely to
// be the error's own, so it goes only if its neighbours show that it was copied.
func hideWords(line string, text plainText, m *reprise.Message) string {
	c := comparison{line: line, tokens: tokenize(line), text: text, message: m}
	for i := range c.tokens {
		c.tokens[i].hidden = c.isCopied(i)
		c.anyUncommon = c.anyUncommon || c.tokens[i].kind == uncommon
	}
	// joined[i] says that tokens i-1 and i follow each other in text too.
	joined := make([]bool, len(c.tokens)+1)
	start := 0
	for i := 1; i <= len(c.tokens); i++ {
		joined[i] = i < len(c.tokens) && c.followsInText(i)
		if !joined[i] {
			c.hideIfCopied(c.tokens[start:i])
			start = i
		}
	}
	return c.replaceHidden(joined)
}

func (c comparison) phrase(first, last token) plainText { return plain(c.line[first.start:last.end]) }

// isCopied judges token i by itself.
func (c comparison) isCopied(i int) bool {
	t := c.tokens[i]
	word := c.line[t.start:t.end]
	switch {
	case t.kind == uncommon && t.alone:
		// A long Chinese text has most single characters, so one is a copy only where a value may have been cut to it.
		if c.mayBeCut(i) {
			return c.text.has(plain(word), anywhere)
		}
		return c.text.has(plain(word), wholeValue)
	case t.kind == uncommon:
		if parts := humps(word); len(parts) > 1 && slices.ContainsFunc(parts, c.hasUncommon) {
			return true
		}
		return c.hasWord(word)
	case t.kind == common && !t.alone && len(word) > 1 && isUpper(word[0]):
		// It may be a name that is also a word, such as Will or Long.
		return c.text.has(plain(word), wholeValue) && hasSpelling(c.message, word)
	case t.kind == common && !t.alone && !isNumber(word) && c.isLabelled(i):
		return c.text.has(plain(word), wholeValue)
	}
	return false
}

// isLabelled is true of "cancelled" in "unknown status cancelled" and in "step=cancelled".
func (c comparison) isLabelled(i int) bool {
	if i == 0 {
		return false
	}
	label := c.tokens[i-1]
	return c.line[c.tokens[i].start-1] == '=' || slices.Contains(valueLabels, c.line[label.start:label.end])
}

func hasSpelling(m *reprise.Message, word string) bool {
	for _, value := range m.Properties {
		if strings.Contains(value, word) {
			return true
		}
	}
	return slices.Contains(m.Keys, word) || bytes.Contains(m.Body, []byte(word))
}

// mayBeCut is true of a character that has no uncommon character next to it, or that a mask or an ellipsis follows.
func (c comparison) mayBeCut(i int) bool {
	t := c.tokens[i]
	if next, _ := utf8.DecodeRuneInString(c.line[t.end:]); strings.ContainsRune("*….某", next) {
		return true
	}
	return !slices.ContainsFunc(c.tokens[max(i-1, 0):min(i+2, len(c.tokens))], func(other token) bool {
		return other.alone && other.kind == uncommon && (other.end == t.start || other.start == t.end)
	})
}

func (c comparison) hasUncommon(word string) bool { return !isCommon(word) && c.hasWord(word) }

// hasWord finds a word that the error cut from a longer one, or joined to another.
func (c comparison) hasWord(word string) bool {
	letters := plain(word)
	if utf8.RuneCount(letters) < minInner {
		return c.text.has(letters, wordStartOrEnd)
	}
	return c.text.has(letters, anywhere) || c.isCompound(letters)
}

// isCompound finds a word of the text that was written together with another, or with a common one: "useralice".
func (c comparison) isCompound(letters plainText) bool {
	if len(letters) > maxCompound {
		return false
	}
	for i := minPart; i <= len(letters)-minPart; i++ {
		left, right := letters[:i], letters[i:]
		commonLeft, commonRight := isCommon(string(left)), isCommon(string(right))
		if commonLeft && commonRight {
			continue
		}
		if (commonLeft || c.text.has(left, wholeWords)) && (commonRight || c.text.has(right, wholeWords)) {
			return true
		}
	}
	return false
}

// followsInText reports whether token i follows the one before it in the text as well.
func (c comparison) followsInText(i int) bool {
	a, b := c.tokens[i-1], c.tokens[i]
	if a.kind == variable || b.kind == variable {
		// A number belongs to a value such as "12 Mill Road", but not to the one after it in "order 12: Ada".
		return c.anyUncommon && !strings.ContainsAny(c.line[a.end:b.start], `:="'`) &&
			c.text.has(c.phrase(a, b), wordStartOrEnd)
	}
	if a.hidden || b.hidden {
		// The hidden word may have been cut, and in a binary body a letter may stand against either.
		return c.text.has(c.phrase(a, b), anywhere)
	}
	return c.text.has(c.phrase(a, b), wholeWords)
}

// hideIfCopied judges a run of tokens, each of which follows the one before it in the text.
func (c comparison) hideIfCopied(run []token) {
	if len(run) < 2 {
		return
	}
	if slices.ContainsFunc(run, func(t token) bool { return t.hidden || t.kind == uncommon }) {
		hideAll(run)
		return
	}
	for first := range run {
		length := 0
		for last := first; last < len(run) && length < minCommonPhrase; last++ {
			length += run[last].length()
			if length < minCommonValue {
				continue
			}
			want := wholeValue
			if length >= minCommonPhrase {
				want = wholeWords
			}
			if c.text.has(c.phrase(run[first], run[last]), want) {
				hideAll(run)
				return
			}
		}
	}
}

func (t token) length() int {
	switch {
	case t.kind == variable:
		return 0
	case t.alone:
		return 1
	}
	return 2
}

func hideAll(run []token) {
	for i := range run {
		run[i].hidden = true
	}
}

// replaceHidden writes one mark for each stretch of hidden tokens, so that the length of a value makes no new cause.
func (c comparison) replaceHidden(joined []bool) string {
	var result []byte
	written := 0
	for i := 0; i < len(c.tokens); i++ {
		if !c.tokens[i].hidden {
			continue
		}
		start := c.tokens[i].start
		for i+1 < len(c.tokens) && c.tokens[i+1].hidden && (joined[i+1] || c.onlySpaceAfter(i)) {
			i++
		}
		result = append(append(result, c.line[written:start]...), valueMark...)
		written = c.closeBracket(start, c.tokens[i].end)
	}
	if result == nil {
		return c.line
	}
	return string(append(result, c.line[written:]...))
}

func (c comparison) onlySpaceAfter(i int) bool {
	return strings.Trim(c.line[c.tokens[i].end:c.tokens[i+1].start], " -_+.'·") == ""
}

// closeBracket moves end past the last bracket of a value such as "jacket (blue)".
func (c comparison) closeBracket(start, end int) int {
	for i, r := range c.line[start:end] {
		inside := start + i + utf8.RuneLen(r)
		if closers[r] != 0 && closingIndex(c.line[inside:], r) == end-inside {
			return end + utf8.RuneLen(closers[r])
		}
	}
	return end
}
