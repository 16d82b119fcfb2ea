package cause

import (
	"bytes"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// plainText is text in the one spelling in which errors and messages are compared, whatever their format: words in
// lower case and without accents, and one gap byte for all that stands between two words.
type plainText []byte

const (
	// valueGap stands for punctuation that can end a value, such as a quote, a comma or a control character.
	valueGap = '\n'
	// wordGap stands for spaces and all other punctuation.
	wordGap = ' '
)

var plainASCII = func() (table [utf8.RuneSelf]byte) {
	for b := range byte(utf8.RuneSelf) {
		switch {
		case isDigit(b) || isLower(b) || isUpper(b):
			table[b] = byte(unicode.ToLower(rune(b)))
		case b < ' ' || strings.IndexByte(`"<>&,;:|={}[]`, b) >= 0:
			table[b] = valueGap
		default:
			table[b] = wordGap
		}
	}
	return table
}()

// plain spells a piece of an error for a search.
func plain(piece string) plainText {
	text := append(make(plainText, 0, len(piece)+1), valueGap).add([]byte(piece))
	return bytes.TrimRight(text[1:], " \n")
}

// addValue appends value as it is, and again for each layer of escapes in it. Only its format could say whether
// `\nancy` holds an escape, so both readings count.
func (t plainText) addValue(value []byte) plainText {
	for range maxEscapeLayers + 1 {
		t = t.add(value).addGap(valueGap)
		var changed bool
		if value, changed = unescape(value); !changed {
			break
		}
	}
	return t
}

// add appends text to t, which must not be empty.
func (t plainText) add(text []byte) plainText {
	for len(text) > 0 {
		var size int
		if text[0] < utf8.RuneSelf {
			t, size = t.addASCII(text)
		} else {
			var r rune
			r, size = decodeRune(text)
			t = t.addRune(r)
		}
		text = text[size:]
	}
	return t
}

// addASCII appends text up to its first byte that is not ASCII. Most of a large body's time is spent here.
func (t plainText) addASCII(text []byte) (result plainText, size int) {
	end := len(t)
	t = slices.Grow(t, len(text))[:end+len(text)]
	for ; size < len(text) && text[size] < utf8.RuneSelf; size++ {
		if b := plainASCII[text[size]]; b > wordGap || t[end-1] > wordGap {
			t[end] = b
			end++
		} else if b == valueGap {
			t[end-1] = b
		}
	}
	return t[:end], size
}

func (t plainText) addGap(gap byte) plainText {
	t, _ = t.addASCII([]byte{gap})
	return t
}

func (t plainText) addRune(r rune) plainText {
	switch {
	case standsAlone(r):
		return utf8.AppendRune(t, r)
	case !inSpacedWord(r):
		return t.addGap(wordGap)
	}
	for _, part := range norm.NFKD.String(string(r)) {
		part = unicode.ToLower(unicode.ToUpper(part))
		if part == 'ß' {
			t = append(t, "ss"...)
		} else if unicode.IsLetter(part) || unicode.IsNumber(part) {
			t = utf8.AppendRune(t, part)
		}
	}
	return t
}

// decodeRune reads a byte that is not UTF-8 as Latin-1.
func decodeRune(text []byte) (r rune, size int) {
	if r, size = utf8.DecodeRune(text); size == 1 {
		return rune(text[0]), 1
	}
	return r, size
}

// standsAlone is true of pictographs, and of the characters of scripts that put no space around a name.
func standsAlone(r rune) bool {
	if r >= '一' && r <= '鿿' {
		return true
	}
	return r >= 'ก' && r != utf8.RuneError &&
		unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul, unicode.Thai, unicode.So)
}

func inSpacedWord(r rune) bool {
	if r < utf8.RuneSelf {
		return plainASCII[r] > wordGap
	}
	return !standsAlone(r) && (unicode.IsLetter(r) || unicode.IsNumber(r) || unicode.IsMark(r))
}

// A fit says what must stand around a match.
type fit int

const (
	anywhere fit = iota
	wordStartOrEnd
	wholeWords
	wholeValue
)

// has reports whether t, which starts and ends with a gap, has phrase.
func (t plainText) has(phrase plainText, want fit) bool {
	if len(phrase) == 0 {
		return false
	}
	for from := 0; ; from++ {
		i := bytes.Index(t[from:], phrase)
		if i < 0 {
			return false
		}
		from += i
		if t.fitAt(from, from+len(phrase)) >= want {
			return true
		}
	}
}

func (t plainText) fitAt(start, end int) fit {
	starts, ends := t.breaksAt(start), t.breaksAt(end)
	switch {
	case t[start-1] == valueGap && t[end] == valueGap:
		return wholeValue
	case starts && ends:
		return wholeWords
	case starts || ends:
		return wordStartOrEnd
	}
	return anywhere
}

// breaksAt reports whether a word starts or ends at i.
func (t plainText) breaksAt(i int) bool {
	before, _ := utf8.DecodeLastRune(t[:i])
	after, _ := utf8.DecodeRune(t[i:])
	return !inSpacedWord(before) || !inSpacedWord(after)
}
