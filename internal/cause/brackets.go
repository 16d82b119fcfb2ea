package cause

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

var closers = map[rune]rune{
	'【': '】', '「': '」', '『': '』', '《': '》', '〈': '〉', '〔': '〕',
	'“': '”', '‘': '’', '（': '）', '［': '］', '[': ']', '(': ')',
}

// foldBrackets replaces the names that Chinese templates put in brackets, as in "商品【保温杯】库存不足". Such a name is
// often looked up by the handler, so the message need not have it.
func foldBrackets(line string) string {
	if !strings.ContainsFunc(line, isHan) {
		return line
	}
	var folded strings.Builder
	for line != "" {
		opener, size := utf8.DecodeRuneInString(line)
		before, _ := utf8.DecodeLastRuneInString(strings.TrimRight(folded.String(), " :："))
		folded.WriteString(line[:size])
		line = line[size:]
		end := closingIndex(line, opener)
		if end < 0 {
			continue
		}
		after, _ := utf8.DecodeRuneInString(strings.TrimLeft(line[end+utf8.RuneLen(closers[opener]):], " "))
		if (isHan(before) || isHan(after)) && isName(line[:end]) {
			folded.WriteString(valueMark)
			line = line[end:]
		}
	}
	return folded.String()
}

func isHan(r rune) bool { return r >= utf8.RuneSelf && unicode.Is(unicode.Han, r) }

// closingIndex finds the bracket that closes opener, which stood just before text. It returns -1 if there is none.
func closingIndex(text string, opener rune) int {
	closer, isOpener := closers[opener]
	if !isOpener {
		return -1
	}
	depth := 1
	for i, r := range text {
		switch r {
		case opener:
			depth++
		case closer:
			if depth--; depth == 0 {
				return i
			}
		}
	}
	return -1
}

// isName is false of what tells bugs apart, such as [skuId] and 【支付服务】, and of what foldWords will replace.
func isName(text string) bool {
	if len(text) > 1 && isLower(text[1]) && isFieldName([]byte(text)) {
		return false
	}
	return strings.Contains(text, valueMark) ||
		slices.ContainsFunc(tokenize(text), func(t token) bool { return t.kind == uncommon })
}
