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
	body := []byte(`{"order":"ord_8f3Ab2","note":"` + strings.Repeat("x", 1000) + `"}`)
	for b.Loop() {
		cause.Of("HTTP 500: payment gateway timed out for order ord_8f3Ab2 after 2500ms", &reprise.Message{Body: body})
	}
}
