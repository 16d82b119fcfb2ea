package cause_test

import (
	"encoding/csv"
	"encoding/json"
	"flag"
	"fmt"
	"html"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/simplifiedchinese"
	"pgregory.net/rapid"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/cause"
)

// Flags on the command line override these, to search further.
func init() {
	testing.Init()
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "3000", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
}

func eachRune(text string, write func(rune) string) string {
	var written strings.Builder
	for _, r := range text {
		written.WriteString(write(r))
	}
	return written.String()
}

func unicodeEscapes(text string) string {
	return eachRune(text, func(r rune) (escaped string) {
		for _, unit := range utf16.AppendRune(nil, r) {
			escaped += fmt.Sprintf(`\u%04x`, unit)
		}
		return escaped
	})
}

func entities(text string) string {
	return eachRune(text, func(r rune) string { return fmt.Sprintf("&#x%X;", r) })
}

func jsonString(text string) string {
	encoded, _ := json.Marshal(text) // a string always encodes
	return string(encoded)
}

func eachByte(format, text string) (written string) {
	for _, b := range []byte(text) {
		written += fmt.Sprintf(format, b)
	}
	return written
}

func withBody(body string) *reprise.Message { return &reprise.Message{Body: []byte(body)} }

// carriers put a value into a message, after padding.
var carriers = []func(pad, value string) *reprise.Message{
	func(pad, v string) *reprise.Message {
		return withBody(`{"pad":"` + pad + `","holder":` + jsonString(v) + `}`)
	},
	func(pad, v string) *reprise.Message { return withBody(`["` + pad + `","` + unicodeEscapes(v) + `"]`) },
	func(pad, v string) *reprise.Message {
		return withBody(`{"pad":"` + pad + `","inner":` + jsonString(`{"holder":"`+unicodeEscapes(v)+`"}`) + `}`)
	},
	func(pad, v string) *reprise.Message {
		return withBody("<order>" + pad + "<holder>" + html.EscapeString(v) + "</holder></order>")
	},
	func(pad, v string) *reprise.Message {
		return withBody("<order>" + pad + `<holder name="` + entities(v) + `"/></order>`)
	},
	func(pad, v string) *reprise.Message {
		return withBody("<order>" + pad + " <![CDATA[" + v + "]]></order>")
	},
	func(pad, v string) *reprise.Message { return withBody("pad=" + pad + "&holder=" + url.QueryEscape(v)) },
	func(pad, v string) *reprise.Message {
		var table strings.Builder
		_ = csv.NewWriter(&table).WriteAll([][]string{{"pad", "holder"}, {pad, v}}) // a Builder cannot fail
		return withBody(table.String())
	},
	func(pad, v string) *reprise.Message {
		// Protobuf: field 1 is the value, and the tag of field 13 is the letter j.
		return withBody("\x0a" + string([]byte{byte(len(v))}) + v + "j\x01\xff\x10\x96\x01")
	},
	func(pad, v string) *reprise.Message { return withBody("Greetings!\n" + pad + " " + v + " wrote in.") },
	func(pad, v string) *reprise.Message {
		encoded, _ := simplifiedchinese.GB18030.NewEncoder().String(v) // it has every character
		return withBody("您好\xff " + pad + "," + encoded)
	},
	func(_, v string) *reprise.Message {
		return &reprise.Message{Properties: map[string]string{"holder": v}}
	},
	func(_, v string) *reprise.Message { return &reprise.Message{Keys: []string{"order-1", v}} },
}

var (
	recasings = []func(string) string{
		strings.Clone, strings.ToUpper, strings.ToLower, strings.NewReplacer(" q", " Q").Replace,
	}
	spellings = []func(string) string{
		strings.Clone, strconv.Quote, strconv.QuoteToASCII, jsonString, unicodeEscapes, entities, html.EscapeString,
		url.QueryEscape, url.PathEscape,
		func(v string) string { return "'" + v + "'" },
		func(v string) string { return "[" + v + "]" },
		func(v string) string { return strings.ReplaceAll(v, " ", "_") },
		func(v string) string { return "b'" + eachByte(`\x%02x`, v) + "'" },
		func(v string) string { return eachByte(`\%03o`, v) },
		func(v string) string { return jsonString(strconv.QuoteToASCII(v)) },
	}
	templates = []string{
		"HTTP 500: no account for %s", "%s is not allowed", "holder=%s, retry later", "用户%s不存在",
		"java.lang.IllegalStateException: failed\n\tat a.B.c(B.java:1)\nCaused by: java.io.IOException: bad %s here",
		"Traceback (most recent call last):\n  File \"a.py\", line 1, in run\nKeyError: %s",
	}
)

// The alphabets of values share no letter with the templates and the marks, nor make a word of the vocabulary. So one
// such letter in a cause is a leak, however little of a value it is.
const (
	latin  = "qz"
	others = "ŵŷžŹжщЖЩξψ"
	han    = "张伟芳娜敏静赵钱孙𠮷"
)

func values() *rapid.Generator[string] {
	word := rapid.OneOf(
		rapid.StringOfN(rapid.RuneFrom([]rune(latin)), 2, 9, -1),
		rapid.StringOfN(rapid.RuneFrom([]rune(latin+others)), 2, 9, -1),
		rapid.StringOfN(rapid.RuneFrom([]rune(han)), 1, 4, -1),
	)
	return rapid.Custom(func(t *rapid.T) string {
		gap := rapid.SampledFrom([]string{" ", "-", ", ", " & ", "'", `" `, "/"}).Draw(t, "gap")
		return strings.Join(rapid.SliceOfN(word, 1, 3).Draw(t, "words"), gap)
	})
}

// piece returns all of value or a cut of it. A cut word keeps the fewest letters, or 4 if both of its ends are cut.
func piece(t *rapid.T, value string, fewest int) string {
	runes := []rune(value)
	areLetters := func(from, to int) bool {
		return from >= 0 && to <= len(runes) &&
			!slices.ContainsFunc(runes[from:to], func(r rune) bool { return !unicode.IsLetter(r) })
	}
	from := rapid.IntRange(0, len(runes)-1).Draw(t, "from")
	to := len(runes) - rapid.IntRange(0, len(runes)-from-1).Draw(t, "dropped")
	if areLetters(from-1, to+1) {
		fewest = 4
	}
	if to-from < fewest || !areLetters(from, from+fewest) || !areLetters(to-fewest, to) {
		return value
	}
	return string(runes[from:to])
}

func TestNoValueOfAMessageReachesItsCause(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		value := values().Draw(t, "value")
		pad := strings.Repeat("x", rapid.IntRange(0, 300).Draw(t, "pad"))
		m := rapid.SampledFrom(carriers).Draw(t, "carrier")(pad, value)
		fewest := 2
		if !utf8.Valid(m.Body) {
			fewest = 4 // a byte of a binary format can look like one more letter of the word
		}
		copied := rapid.SampledFrom(recasings).Draw(t, "case")(piece(t, value, fewest))
		copied = rapid.SampledFrom(spellings).Draw(t, "spelling")(copied)
		text := fmt.Sprintf(rapid.SampledFrom(templates).Draw(t, "template"), copied)

		got := cause.Of(text, m)
		report := fmt.Sprintf("error %q, body %q, cause %q", text, m.Body, got)
		require.Regexp(t, "<value>|<body>", got, report)
		require.False(t, strings.ContainsAny(strings.ToLower(got), strings.ToLower(latin+others+han)), report)
		require.False(t, strings.Contains(got, "<id>") || strings.Contains(got, "<n>"), "an escape is left: "+report)
	})
}

func TestValueAtTheEndOfALargeBodyIsHidden(t *testing.T) {
	pad := strings.Repeat("x", 4<<20)
	for _, carry := range carriers {
		assert.Equal(t, "no account for <value>", cause.Of("no account for ZOË", carry(pad, "Zoë")))
	}
}

func TestCopiesAreHiddenAndOwnWordsKept(t *testing.T) {
	for _, c := range []struct{ body, text, want string }{
		{`{"n":"Alice"}`, "user Alice not found", "user <value> not found"},
		{`{"n":"Aleksandra"}`, "user Aleks... not found", "user <value> not found"},
		{`{"n":"Will"}`, "user Will not found", "user <value> not found"},
		{`{"n":"Will Long"}`, "user will long not found", "user <value> not found"},
		{`{"n":"Strauß"}`, "user STRAUSS not found", "user <value> not found"},
		{`{"n":"René"}`, "user Rene not found", "user <value> not found"},
		{`{"n":"René"}`, "user RenÃ© not found", "user <value> not found"},
		{`{"n":"René"}`, "no user Ren\xc3", "no user <value>"},
		{`{"n":"Müller"}`, `no user 'M\xfcller'`, "no user <value>"},
		{"n=M\xfcller", "no user Müller", "no user <value>"},
		{`{"n":"fan"}`, `no user CORP\fan`, `no user CORP\<value>`},
		{`login CORP\tom`, "no user tom", "no user <value>"},
		{`{"a":"Ada","b":"Obi"}`, "no user adaobi or userAda", "no user <value> or <value>"},
		{`{"a":"Flat 3, 12 Mill Road"}`, "cannot ship to Flat 3, 12 Mill Road", "cannot ship to <value>"},
		{`{"a":"do not call before we answer"}`, "bad: not call before we", "bad: <value>"},
		{`{"n":"Will"}`, "Will is not allowed", "<value> is not allowed"},
		{`{"status":"cancelled"}`, "unknown status cancelled", "unknown status <value>"},
		{"\xff\xfeA\x00n\x00n\x00a\x00", "no user Anna", "no user <value>"},
		{`{"n":"李明"}`, "客户李先生不存在", "客户<value>先生不存在"},
		{`{"pin":4821}`, "wrong code 4821", "wrong code <value>"},
		{`{"n":"张三丰"}`, "用户张**不存在", "用户<value>不存在"},
		{`{"n":"高成功"}`, "用户高成功不存在", "用户<value>不存在"},
		{`{"n":"김민준"}`, "김민준님을 찾을 수 없습니다", "<value>님을 찾을 수 없습니다"},
		{`{"Ada Obi":3}`, "no user Ada Obi", "no user <value>"},
		{`{"note":"\"ada\": hello"}`, "no user ada", "no user <value>"},

		{`{"iban":"x"}`, `field "iban" is invalid`, `field "iban" is invalid`},
		{`<a><iban bic="x"/></a>`, "iban needs a bic", "iban needs a bic"},
		{`iban=x&bic=y`, "iban needs a bic", "iban needs a bic"},
		{`{"level":"error"}`, "HTTP 500: Internal Server Error", "HTTP 500: Internal Server Error"},
		{`{"status":"failed"}`, "the payment failed", "the payment failed"},
		{`{"total":500}`, "HTTP 500: status 500", "HTTP 500: status 500"},
		{`{"n":"Ada","id":"ord_8f3"}`, "order ord_8f3 of Ada failed", "order <id> of <value> failed"},
		{`{"note":"库存多的话请支付"}`, "库存不足，支付失败", "库存不足，支付失败"},
	} {
		assert.Equal(t, c.want, cause.Of(c.text, withBody(c.body)), "body %s", c.body)
	}
}

func TestCommonWordsInBodiesDoNotSplitACause(t *testing.T) {
	const text = "HTTP 500: payment gateway timed out for order 17, please try again"
	own := strings.Fields("payment gateway timed out for order please try again")
	rapid.Check(t, func(t *rapid.T) {
		words := rapid.SliceOfN(rapid.SampledFrom(own), 1, 8).Draw(t, "words")
		note := strings.Join(slices.Insert(words, 0, "kettle"), " blue ")
		m := rapid.SampledFrom(carriers).Draw(t, "carrier")("", note)
		require.Equal(t, "HTTP 500: payment gateway timed out for order <n>, please try again", cause.Of(text, m))
	})
}
