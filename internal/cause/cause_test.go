package cause_test

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/cause"
)

func TestLikeFailuresShareACause(t *testing.T) {
	body := []byte(`{"holder":"secret name","note":"a long private note"}`)
	for text, want := range map[string]string{
		"HTTP 500: order 18234 not found":                                   "HTTP 500: order <n> not found",
		"HTTP 503: gateway timed out after 2.5s\n<html>":                    "HTTP 503: gateway timed out after <n>",
		"payment pay_8f3Ab2 of user 3f2504e0-4f89-11d3-9a0c-0305e82c3301":   "payment <id> of user <id>",
		"dial tcp 127.0.0.1:9000: connect: connection refused":              "dial tcp <id>: connect: connection refused",
		"expired at 2026-03-04T05:06:07.123+08:00, sorry":                   "expired at <time>, sorry",
		`ERROR: column "amount" does not exist (SQLSTATE 42703)`:            `ERROR: column "amount" does not exist (SQLSTATE 42703)`,
		"订单20260304001支付超时":                                                 "订单<n>支付超时",
		"no account for someone@example.com":                                "no account for <email>",
		"charge ch_AbCdEfGhIjKlMnOp was refused by NullPointerException":    "charge <id> was refused by NullPointerException",
		`unknown holder "secret name"`:                                      "unknown holder <value>",
		"unknown holder secret name":                                        "unknown holder <value>",
		"cannot handle " + string(body):                                     "cannot handle <body>",
		`cannot handle {"note": "reformatted"}`:                             "cannot handle {…}",
		"GET https://user:pw@host/a?token=abc failed with Bearer abcdefgh ": "GET https://<secret>@host/a?token=<secret> failed with Bearer <secret>",
		"ring\a the\x1b bell\x00":                                           "ring the bell",
		" \n":                                                               "no error was given",
	} {
		assert.Equal(t, want, cause.Of(text, &reprise.Message{Body: body}))
	}
}

func FuzzOf(f *testing.F) {
	f.Add("HTTP 500: 订单 'a' {b:c} \xff\x00", []byte(`{"a":"bcdefghi"}`))
	f.Add("Traceback (most recent call last):\n  File \"a\", line 1, in b\nc: \\u00e9 %41 &#65;", []byte("<a b='c'>A</a>"))
	f.Add("a.B: 商品【c】\n\tat d.e(F.java:1)\nCaused by: G\npanic(\n\tx.go:1", []byte("a=%41&c=G"))
	f.Add(strings.Repeat("长", 500), []byte(nil))
	f.Fuzz(func(t *testing.T, text string, body []byte) {
		got := cause.Of(text, &reprise.Message{Body: body})
		require.True(t, utf8.ValidString(got))
		require.NotEmpty(t, got)
		require.LessOrEqual(t, len(got), 160)
		require.False(t, strings.ContainsAny(got, "\x00\n\x1b"))
	})
}

func BenchmarkOf(b *testing.B) {
	const item = `{"sku":"SKU-5D1C09AF","name":"wireless steel 保温杯","quantity":2,"price":129.50},`
	order := func(size int) []byte {
		return []byte(`{"order":"ord_8f3Ab2","holder":"Ada Obi","items":[` + strings.Repeat(item, size/len(item)) +
			`{}],"note":"please leave at the door"}`)
	}
	const timedOut = "HTTP 500: payment gateway timed out for order ord_8f3Ab2 after 2500ms"
	for _, c := range []struct {
		name, text string
		body       []byte
	}{
		{"one long value", timedOut, []byte(`{"order":"ord_8f3Ab2","note":"` + strings.Repeat("x", 1000) + `"}`)},
		{"1 KiB", timedOut, order(1 << 10)},
		{"1 KiB with a copy", "HTTP 500: no account for Ada Obi", order(1 << 10)},
		{"64 KiB", timedOut, order(64 << 10)},
		{"4 MiB", timedOut, order(4 << 20)},
		{"4 MiB with a copy", "HTTP 500: no account for Ada Obi", order(4 << 20)},
		{"4 MiB and a long line", "Ada " + strings.Repeat("wirer steep ", 50), order(4 << 20)},
	} {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				cause.Of(c.text, &reprise.Message{Body: c.body})
			}
		})
	}
}
