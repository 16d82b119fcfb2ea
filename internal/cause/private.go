package cause

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/reprise-mq/reprise"
)

const (
	// echoLength is how much of a body's start must appear in an error to count as a copy of it.
	echoLength = 16
	// minEcho keeps a body such as "ok" from blanking out the rest of a line.
	minEcho = 6

	valueMark = "<value>"
)

var (
	quoted = regexp.MustCompile(`"[^"]+"|\B'[^' ]+'\B`)
	// dressedValue takes in the quotes, and the signs of a cut, that an error gives only to some values.
	dressedValue = regexp.MustCompile(`(\.\.\.|…)?` +
		`("[.…]*<value>[^\pL\pN"]{0,3}"|'[.…]*<value>[^\pL\pN']{0,3}'|<value>)` +
		`(\.\.\.|…|\*+)?`)
)

// privateText is what one message must keep out of its causes.
type privateText struct {
	message *reprise.Message
	// all has the whole message, and values has it without the body's field names. Each is made when first needed:
	// telling names from values takes a parser, and most errors repeat neither.
	all, values plainText
}

// hide replaces what a line repeats from the message.
func (p *privateText) hide(line string) string {
	line = hideEcho(line, p.message.Body)
	// As in a body, a backslash may start an escape or only look as if it did.
	for _, reading := range slices.Compact([]string{unescapeLine(line), strings.ToValidUTF8(line, "")}) {
		if hidden, found := p.hideValues(reading); found {
			return hidden
		}
	}
	return foldPatterns(line)
}

func (p *privateText) hideValues(line string) (hidden string, found bool) {
	if p.all == nil {
		p.all = p.read(p.message.Body)
	}
	if _, found := p.hideText(line, p.all); !found {
		return line, false
	}
	if p.values == nil {
		p.values = p.read(withoutNames(p.message.Body))
	}
	return p.hideText(line, p.values)
}

// read joins body to the message's properties and keys.
func (p *privateText) read(body []byte) plainText {
	text := append(make(plainText, 0, len(body)+256), valueGap).addValue(body)
	if !utf8.Valid(body) {
		// The error is in UTF-8 whatever the body is in. Try UTF-16 if the body is marked so, and otherwise GBK,
		// which Java producers on Chinese systems often send.
		decoder := unicode.BOMOverride(simplifiedchinese.GB18030.NewDecoder())
		if decoded, _, err := transform.Bytes(decoder, body); err == nil {
			text = text.addValue(decoded)
		}
	}
	for _, value := range p.message.Properties {
		text = text.addValue([]byte(value))
	}
	for _, key := range p.message.Keys {
		text = text.addValue([]byte(key))
	}
	return text
}

// hideEcho ends the line where a copy of the body starts.
func hideEcho(line string, body []byte) string {
	start, _, _ := bytes.Cut(bytes.TrimSpace(body[:min(len(body), echoLength)]), []byte("\n"))
	if before, _, found := strings.Cut(line, string(start)); found && len(start) >= minEcho {
		return before + "<body>"
	}
	return line
}

// hideText replaces quotations from text, then patterns, then words from text. It reports whether the line had
// anything from text.
func (p *privateText) hideText(line string, text plainText) (hidden string, found bool) {
	if strings.ContainsAny(line, `"'`) {
		line = quoted.ReplaceAllStringFunc(line, func(quotation string) string {
			want := wholeWords
			if utf8.RuneCountInString(quotation) == len("'x'") {
				want = anywhere // a parser names the character at which it stopped
			}
			if !text.has(plain(quotation), want) {
				return quotation
			}
			found = true
			return valueMark
		})
	}
	line = foldPatterns(line)
	hidden = hideWords(line, text, p.message)
	found = found || hidden != line
	if found {
		hidden = dressedValue.ReplaceAllLiteralString(hidden, valueMark)
	}
	return hidden, found
}
