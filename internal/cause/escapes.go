package cause

import (
	"bytes"
	"html"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

const (
	// maxEscapeLayers allows for a value in JSON, inside a form, that an error then quotes.
	maxEscapeLayers = 3
	maxEntity       = len("&thetasym;") + 2
)

// unescapeLine returns valid UTF-8.
func unescapeLine(line string) string {
	text := []byte(line)
	for range maxEscapeLayers {
		text, _ = unescape(text)
	}
	if utf8.Valid(text) {
		return undoLatin1(string(text))
	}
	// A stray byte before a letter is Latin-1, as in Python's 'M\xfcller'. Any other is what a cut left of a character.
	var valid []byte
	for len(text) > 0 {
		r, size := decodeRune(text)
		if size > 1 || r < utf8.RuneSelf || r >= 'À' && len(text) > 1 && inWord(text[1]) {
			valid = utf8.AppendRune(valid, r)
		}
		text = text[size:]
	}
	return string(valid)
}

// unescape removes one layer of backslash, percent and entity escapes, and leaves what is not a valid escape.
func unescape(text []byte) (result []byte, changed bool) {
	if bytes.IndexByte(text, '\\') < 0 && bytes.IndexByte(text, '%') < 0 && bytes.IndexByte(text, '&') < 0 {
		return text, false
	}
	result = make([]byte, 0, len(text))
	for len(text) > 0 {
		var meaning string
		var size int
		switch text[0] {
		case '\\':
			meaning, size = backslashEscape(text)
		case '%':
			meaning, size = percentEscape(text)
		case '&':
			meaning, size = entity(text)
		}
		if size == 0 {
			result, text = append(result, text[0]), text[1:]
			continue
		}
		result, text, changed = append(result, meaning...), text[size:], true
	}
	return result, changed
}

// backslashEscape reads the escapes of JSON, Go, Java, JavaScript, Python and protobuf's text format. Like the other
// readers it returns size 0 if text does not start with one.
func backslashEscape(text []byte) (meaning string, size int) {
	if len(text) < 2 {
		return "", 0
	}
	switch text[1] {
	case 'u':
		first, ok := number(text[2:], 4, 16)
		if !ok {
			return "", 0
		}
		if utf16.IsSurrogate(first) && bytes.HasPrefix(text[6:], []byte(`\u`)) {
			if second, ok := number(text[8:], 4, 16); ok {
				return string(utf16.DecodeRune(first, second)), 12
			}
		}
		return string(first), 6
	case 'U':
		if r, ok := number(text[2:], 8, 16); ok {
			return string(r), 10
		}
	case 'x':
		if b, ok := number(text[2:], 2, 16); ok {
			return string([]byte{byte(b)}), 4
		}
	case '0', '1', '2', '3':
		if b, ok := number(text[1:], 3, 8); ok {
			return string([]byte{byte(b)}), 4
		}
	case 'n', 'r', 't', 'b', 'f':
		return "\n", 2
	case '\\', '"', '\'', '/':
		return string(text[1:2]), 2
	}
	return "", 0
}

func percentEscape(text []byte) (meaning string, size int) {
	if b, ok := number(text[1:], 2, 16); ok {
		return string([]byte{byte(b)}), 3
	}
	return "", 0
}

func entity(text []byte) (meaning string, size int) {
	size = bytes.IndexByte(text[:min(len(text), maxEntity)], ';') + 1
	meaning = html.UnescapeString(string(text[:size]))
	if len(meaning) == size {
		return "", 0
	}
	return meaning, size
}

func number(text []byte, digits, base int) (rune, bool) {
	if len(text) < digits {
		return 0, false
	}
	n, err := strconv.ParseUint(string(text[:digits]), base, 31)
	return rune(n), err == nil
}

// undoLatin1 repairs UTF-8 that was read as Latin-1, as many servers read headers: "RenÃ©" becomes "René".
func undoLatin1(line string) string {
	if !strings.Contains(line, "\xc3") {
		return line
	}
	var repaired []byte
	for rest := []byte(line); len(rest) > 0; {
		var narrow []byte
		size := 0
		for size < len(rest) && !utf8.FullRune(narrow) {
			r, n := utf8.DecodeRune(rest[size:])
			if r > 0xff {
				break
			}
			narrow, size = append(narrow, byte(r)), size+n
		}
		if size == 0 || !utf8.Valid(narrow) {
			_, size = utf8.DecodeRune(rest)
			narrow = rest[:size]
		}
		repaired, rest = append(repaired, narrow...), rest[size:]
	}
	return string(repaired)
}
