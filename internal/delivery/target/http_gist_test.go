package target

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const expressPage = "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n<title>Error</title>\n" +
	"</head>\n<body>\n<pre>TypeError: Cannot read properties of undefined (reading &#39;id&#39;)" +
	"<br> &nbsp; &nbsp;at /app/orders.js:2:31<br> &nbsp; &nbsp;at next (/app/route.js:163:13)</pre>\n</body>\n</html>"

// spring is an error answer of Spring Boot's with the given fields.
func spring(fields string) string {
	return `{"timestamp":"2027-01-02T03:04:05.678+00:00","status":500,"error":"Internal Server Error",` + fields +
		`,"path":"/orders"}`
}

var springTrace = `"trace":"java.lang.IllegalStateException: wrapped\n` +
	strings.Repeat(`\tat com.shop.Orders.pay(Orders.java:42)\n`, 400) + `Caused by: java.io.IOException: disk full\n"`

var gists = map[string]string{
	spring(springTrace + `,"message":"no stock"`):             "no stock",
	spring(springTrace):                                       "java.lang.IllegalStateException: wrapped",
	spring(springTrace + `,"message":"No message available"`): "java.lang.IllegalStateException: wrapped",
	spring(`"message":"\r\n### Error updating database.  Cause: deadlock\r\n### SQL: update"`): "" +
		"### Error updating database.  Cause: deadlock",
	spring(`"exception":"java.lang.ArithmeticException","message":"/ by zero"`): "java.lang.ArithmeticException: / by zero",
	spring(`"message":"Validation failed","errors":[{"field":"sku","defaultMessage":"must not be blank"}]`): "" +
		"Validation failed: sku: must not be blank",
	spring(`"message":""`): "Internal Server Error",

	expressPage: "TypeError: Cannot read properties of undefined (reading 'id')",
	`<title>KeyError: 'sku' // Werkzeug Debugger</title><pre>return x</pre>`:    "KeyError: 'sku' // Werkzeug Debugger",
	`<title>Error</title><style>p {}</style><h1>Sorry</h1><p>no stock</p>`:      "Sorry no stock",
	`<?xml version="1.0"?><Error><Code>Denied</Code><Why>expired</Why></Error>`: "Denied expired",

	`{"detail":"no stock"}`:         "no stock",
	`{"detail":{"why":"sold out"}}`: `{"why":"sold out"}`,
	`{"detail":[{"type":"missing","loc":["body","name"],"msg":"Field required","input":{"card":"4242"}},` +
		`{"type":"int_parsing","loc":["body","items",0],"msg":"Input should be a valid integer","input":"x"}]}`: "" +
		"body.items.0: Input should be a valid integer; body.name: Field required",

	`{"message":["sku must be a string"],"error":"Bad Request"}`: "sku must be a string",
	`{"error":"Internal Server Error","reason":"no stock"}`:      "no stock",
	`{"errors":[{"message":"no stock"}]}`:                        "no stock",
	`{"code":"OUT_OF_STOCK"}`:                                    "OUT_OF_STOCK",
	`{"message":"cut off","trace":"java.lang`:                    "cut off",
	`"no stock"`:                      "no stock",
	"[ERROR] no stock":                "[ERROR] no stock",
	"Validation failed:\n  no stock.": "Validation failed: no stock.",
}

func TestFirstLineTellsOneBugFromAnother(t *testing.T) {
	for answer, want := range gists {
		line, _, _ := strings.Cut(describeAnswer(500, "", answer), "\n")
		require.Equal(t, "HTTP 500: "+want, line)
	}
}

func TestStackTraceFollowsAsPlainText(t *testing.T) {
	require.Equal(t, "HTTP 500: TypeError: Cannot read properties of undefined (reading 'id')\n"+
		"    at /app/orders.js:2:31\n    at next (/app/route.js:163:13)", describeAnswer(500, "", expressPage))

	text := describeAnswer(500, "", spring(springTrace+`,"message":"wrapped"`))
	require.True(t, strings.HasPrefix(text, "HTTP 500: wrapped\njava.lang.IllegalStateException: wrapped\n\tat com.shop"))
	require.True(t, strings.HasSuffix(text, "\nCaused by: java.io.IOException: disk full"))

	python := "Traceback (most recent call last):\n" + strings.Repeat("  File \"app.py\", line 1, in f\n    g()\n", 200) +
		"KeyError: 'sku'"
	require.Equal(t, "HTTP 500: "+python, describeAnswer(500, "", python))
}

func FuzzDescribeAnswer(f *testing.F) {
	for answer := range gists {
		f.Add(answer)
	}
	f.Fuzz(func(t *testing.T, answer string) {
		text := describeAnswer(500, "", answer)
		require.Regexp(t, `^HTTP 500: [^\n]`, text)
		require.Less(t, len(text), keptTrace+3*keptAnswer)
	})
}
