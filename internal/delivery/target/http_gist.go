package target

import (
	"cmp"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
	"golang.org/x/net/html"

	"github.com/reprise-mq/reprise/internal/cause"
)

const (
	// keptAnswer bounds an error's first line, and the copy of a JSON or HTML answer below it.
	keptAnswer = 2 << 10
	// keptTrace bounds plain text. It is larger because a stack trace can have its root at the end.
	keptTrace = 64 << 10
)

// describeAnswer is the error text for an answer. Its first line has the status, the sign by which a 2xx showed
// a failure, and the gist. Below that is the answer's stack trace as plain text or, if it has none, the answer.
func describeAnswer(status int, sign, answer string) string {
	answer = answer[:min(len(answer), maxErrorBody)]
	var gist, trace string
	switch {
	case strings.HasPrefix(answer, "<"):
		gist, trace = readHTML(answer)
	case strings.HasPrefix(answer, "{"), strings.HasPrefix(answer, "[{"),
		(strings.HasPrefix(answer, "[") || strings.HasPrefix(answer, `"`)) && gjson.Valid(answer):
		gist, trace = readJSON(gjson.Parse(answer))
	default:
		gist, answer = answer, ""
	}
	line, rest := firstLine(gist)
	if trace != "" {
		answer = ""
	}
	if trace == gist {
		trace = ""
	}
	summary := join(": ", sign, line)
	return join("\n",
		"HTTP "+strconv.Itoa(status)+": "+cause.Shorten(cmp.Or(summary, http.StatusText(status)), keptAnswer),
		cause.Shorten(join("\n", rest, trace), keptTrace),
		cause.Shorten(answer, keptAnswer))
}

// firstLine splits text after its first line, or after its second if the first only leads up to that.
func firstLine(text string) (line, rest string) {
	line, rest, _ = strings.Cut(strings.TrimSpace(text), "\n")
	line = strings.TrimSpace(line)
	if strings.HasSuffix(line, ":") && !strings.HasPrefix(line, "Traceback ") {
		var second string
		second, rest, _ = strings.Cut(strings.TrimSpace(rest), "\n")
		line = join(" ", line, strings.TrimSpace(second))
	}
	return line, rest
}

// join joins the parts that are not empty.
func join(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), separator)
}

// Where frameworks and platforms put the parts of an error, most telling first.
var (
	messageFields = []string{"error.message", "message", "msg", "errmsg", "detail", "errorMessage", "defaultMessage",
		"error_description", "Message", "error", "reason", "title", "code"}
	typeFields  = []string{"exception", "errorType", "error.name"}
	traceFields = []string{"trace", "stack", "stackTrace", "stacktrace", "traceback", "error.stack", "detail.traceback"}
	// placeFields name the part of the request that failed validation.
	placeFields = []string{"loc", "field"}
)

func readJSON(answer gjson.Result) (gist, trace string) {
	trace = firstText(answer, traceFields, "\n")
	gist = messageOf(answer, 0)
	// Spring Boot gives the status text, or this, in place of a message that is null or that it was told to hide.
	if trace != "" && (gist == "" || gist == "No message available" || isStatusText(gist)) {
		return trace, trace
	}
	if kind := firstText(answer, typeFields, " "); !strings.HasPrefix(gist, kind) {
		gist = join(": ", kind, gist)
	}
	return gist, trace
}

// messageOf finds what a JSON value says, in a string, a list of errors or an object with one of messageFields.
func messageOf(value gjson.Result, depth int) string {
	const maxDepth, maxListed = 4, 5
	switch {
	case value.Type == gjson.String:
		return strings.TrimSpace(value.Str)
	case depth == maxDepth:
		return ""
	case value.IsArray():
		var messages []string
		for _, item := range value.Array() {
			messages = append(messages, messageOf(item, depth+1))
		}
		// Validators list their findings in no fixed order.
		slices.Sort(messages)
		messages = slices.Compact(messages)
		return join("; ", messages[:min(len(messages), maxListed)]...)
	case !value.IsObject():
		return ""
	}
	var message string
	for _, field := range messageFields {
		// A status text stands only until a later field says more.
		if found := messageOf(value.Get(field), depth+1); found != "" && (message == "" || !isStatusText(found)) {
			message = found
			if !isStatusText(message) {
				break
			}
		}
	}
	if message == "" && depth > 0 {
		message = value.Get("@ugly").Raw
	}
	return join(": ", firstText(value, placeFields, "."), message, messageOf(value.Get("errors"), depth+1))
}

// firstText returns the first of fields that is a string, or a list, whose items it joins.
func firstText(object gjson.Result, fields []string, separator string) string {
	for _, field := range fields {
		if value := object.Get(field); value.Type == gjson.String || value.IsArray() {
			var items []string
			for _, item := range value.Array() {
				items = append(items, strings.TrimRight(item.String(), "\r\n"))
			}
			return strings.TrimSpace(join(separator, items...))
		}
	}
	return ""
}

// isStatusText reports whether text says no more than a status does, as "502 Bad Gateway" and "Error" do.
func isStatusText(text string) bool {
	text = strings.TrimLeft(text, "0123456789 ")
	for status := 400; status < 512; status++ {
		if strings.EqualFold(text, http.StatusText(status)) {
			return true
		}
	}
	return strings.EqualFold(text, "error")
}

var exceptionName = regexp.MustCompile(`\w(Error|Exception)\b`)

// readHTML takes the gist of an error page from a title that names an exception, as Flask's and Django's do; else
// from the <pre> text, where Express and Tomcat put the stack trace; else from all that the page shows.
func readHTML(page string) (gist, trace string) {
	var title, pre, shown strings.Builder
	var inside string
	tokens := html.NewTokenizer(strings.NewReader(page))
	for kind := tokens.Next(); kind != html.ErrorToken; kind = tokens.Next() {
		token := tokens.Token()
		switch {
		case kind == html.TextToken && inside == "title":
			title.WriteString(token.Data)
		case kind == html.TextToken && inside == "pre":
			pre.WriteString(strings.ReplaceAll(token.Data, "\u00A0", " "))
		case kind == html.TextToken && inside == "":
			shown.WriteString(token.Data + " ")
		case kind == html.TextToken:
		case inside == "pre" && token.Data == "br":
			pre.WriteString("\n")
		case kind == html.EndTagToken && token.Data == inside:
			pre.WriteString("\n")
			inside = ""
		case kind == html.StartTagToken && inside == "" &&
			slices.Contains([]string{"title", "pre", "script", "style"}, token.Data):
			inside = token.Data
		}
	}
	trace = strings.TrimSpace(pre.String())
	heading, text := strings.Join(strings.Fields(title.String()), " "), strings.Join(strings.Fields(shown.String()), " ")
	switch {
	case exceptionName.MatchString(heading):
		return heading, trace
	case trace != "":
		return trace, trace
	case text == "":
		return heading, ""
	case isStatusText(heading) || strings.Contains(text, heading):
		return text, ""
	}
	return heading + ": " + text, ""
}
