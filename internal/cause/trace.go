package cause

import (
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// failure is what an error's text says went wrong. Only line is always set.
type failure struct {
	// line is the innermost exception, or else the first line that says anything.
	line string
	// place is the function that failed, if line is the same wherever it is raised.
	place string
	// wrapper is the outermost exception, if there are several.
	wrapper string
}

const pythonTrace = "Traceback (most recent call last):"

var (
	// exception matches "java.io.IOException: closed", "KeyError" and "Error [ERR_X]: closed".
	exception = regexp.MustCompile(`^[\w.$]*(Error|Exception)( \[\w+\])?(:|$)`)
	// sourceLine is how Node starts the report of an uncaught error.
	sourceLine = regexp.MustCompile(`^\S+:\d+$`)
	pydantic   = regexp.MustCompile(`\d validation errors? for \S+$`)

	// vague are messages that a runtime gives to many different bugs.
	vague = []string{
		"runtime error: ", "assignment to entry in nil map", "Cannot read propert", "Cannot set propert",
		"'NoneType' object", "index out of range", "by zero", "No value present", "out of bounds for length",
	}
)

func readFailure(text string) failure {
	text = strings.TrimSpace(text)
	if !strings.Contains(text, "\n") {
		return failure{line: text}.unnested()
	}
	lines := strings.Split(text, "\n")
	first := strings.TrimSpace(lines[0])
	var f failure
	if start := slices.IndexFunc(lines, startsPythonTrace); start >= 0 {
		f = readPython(lines[start:])
		if start > 0 && f.wrapper == "" {
			f.wrapper = first
		}
	}
	if f.line == "" {
		f = readStack(lines)
	}
	if !isVague(f.line) {
		f.place = ""
	}
	// Frameworks often give an exception's message first, and then its whole trace.
	if f.wrapper == first && strings.HasSuffix(f.line, ": "+first) {
		f.line, f.wrapper = first, ""
	}
	return f.unnested()
}

func isVague(line string) bool {
	return slices.ContainsFunc(vague, func(message string) bool { return strings.Contains(line, message) }) ||
		!strings.Contains(strings.TrimSuffix(line, ": null"), " ") && exception.MatchString(line)
}

// unnested splits the one-line chains of older Spring versions, and drops a wrapper's copy of the line.
func (f failure) unnested() failure {
	const nested = "; nested exception is "
	if i := strings.LastIndex(f.line, nested); i >= 0 {
		f.wrapper, f.line = f.line, f.line[i+len(nested):]
	}
	if f.wrapper != "" {
		f.wrapper, _, _ = strings.Cut(f.wrapper, nested)
		f.wrapper, _, _ = strings.Cut(f.wrapper, f.line)
		f.wrapper = strings.TrimRight(f.wrapper, ": ")
	}
	return f
}

// readStack reads text in which the message comes before its frames, as in Java, Node and Go, or that has no frames.
func readStack(lines []string) failure {
	f := readException(lines)
	for i, line := range slices.Backward(lines) {
		// An indented "Caused by" belongs to a suppressed exception.
		message, found := strings.CutPrefix(line, "Caused by: ")
		if !found {
			message, found = strings.CutPrefix(strings.TrimSpace(line), "[cause]: ")
		}
		if found && i > 0 {
			root := readException(append([]string{message}, lines[i+1:]...))
			if root.line != "" {
				root.wrapper = f.line
				return root
			}
		}
		if found {
			break
		}
	}
	return f
}

// readException takes the first lines that are not frames for the message, so a message may also follow its frames.
func readException(lines []string) failure {
	start := 0
	for start < len(lines) && (isFrame(lines, start) || strings.TrimSpace(lines[start]) == "") {
		start++
	}
	if start == len(lines) {
		return failure{line: strings.TrimSpace(lines[0]), place: failedFunction(lines)}
	}
	end := start
	for end < len(lines) && !isFrame(lines, end) {
		end++
	}
	message := lines[start:end]
	f := failure{line: headline(message), place: failedFunction(lines)}
	if end == len(lines) || exception.MatchString(f.line) {
		return f
	}
	// What stands before the exception is a logger's line, or the source code that Node quotes.
	if i := slices.IndexFunc(message, exception.MatchString); i > 0 {
		if !sourceLine.MatchString(f.line) {
			f.wrapper = f.line
		}
		f.line = headline(message[i:])
	}
	return f
}

func startsPythonTrace(line string) bool {
	return strings.HasSuffix(strings.TrimSpace(line), pythonTrace)
}

// readPython reads a chain of tracebacks. The innermost comes first, and each has its exception after its frames.
func readPython(lines []string) failure {
	var (
		f        failure
		inFrames bool
	)
	for i, line := range lines {
		switch {
		case startsPythonTrace(line):
			inFrames = true
		case !inFrames || strings.TrimSpace(line) == "":
		case line[0] == ' ':
			if function := pythonFunction(line); function != "" && f.line == "" {
				f.place = function
			}
		case f.line == "":
			f.line, inFrames = headline(lines[i:]), false
		default:
			f.wrapper, inFrames = headline(lines[i:]), false
		}
	}
	return f
}

// headline returns the first line, and after a mere heading also what it leads to.
func headline(lines []string) string {
	line := strings.TrimSpace(lines[0])
	if len(lines) > 2 && strings.Contains(line, " validation error") && pydantic.MatchString(line) {
		problem, _, _ := strings.Cut(lines[2], " [type=")
		return strings.Replace(line, " errors ", " error ", 1) + ": " + strings.TrimSpace(lines[1]) + ":" + problem
	}
	if strings.HasSuffix(line, ":") || strings.HasSuffix(line, "：") {
		return strings.TrimSpace(line + " " + firstProse(lines[1:]))
	}
	return line
}

// firstProse returns the first line that is not blank, unless it starts a JSON or HTML document.
func firstProse(lines []string) string {
	for _, line := range lines {
		line = strings.TrimSpace(line)
		if line != "" {
			if strings.ContainsAny(line[:1], "{[<") {
				return ""
			}
			return line
		}
	}
	return ""
}

// cutStatus splits off the "HTTP 500: " that Reprise puts before a target's answer. It also drops the status's name
// if the answer goes on to say more.
func cutStatus(text string) (status, answer string) {
	const length = len("HTTP 500:")
	text = strings.TrimSpace(text)
	if len(text) <= length || !strings.HasPrefix(text, "HTTP ") || text[length-1] != ':' || text[length] > ' ' {
		return "", text
	}
	code, err := strconv.Atoi(text[len("HTTP ") : length-1])
	if err != nil {
		return "", text
	}
	status, answer = text[:length]+" ", text[length:]
	first, rest, found := strings.Cut(answer, "\n")
	if found && strings.TrimSpace(first) == http.StatusText(code) && firstProse([]string{rest}) != "" {
		return status, rest
	}
	return status, answer
}
