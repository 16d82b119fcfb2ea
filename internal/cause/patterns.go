package cause

import (
	"regexp"
	"strings"
)

// patterns are slow, so each runs only on a line that has its clue.
var patterns = []struct {
	clue    string
	pattern *regexp.Regexp
	with    string
}{
	{"{", regexp.MustCompile(`\{.*[:=].*(\}|$)`), "{…}"},
	{"=", regexp.MustCompile(`(?i)(password|secret|token|api[_-]?key)=\S+`), "$1=<secret>"},
	{"earer ", regexp.MustCompile(`([Bb]earer) \S+`), "$1 <secret>"},
	{"@", regexp.MustCompile(`://[^/ ]+@`), "://<secret>@"},
	{"@", regexp.MustCompile(`[\w.+-]+@[\w-]+(\.[\w-]+)+`), "<email>"},
}

// foldPatterns replaces JSON objects, credentials and e-mail addresses, wherever they came from.
func foldPatterns(line string) string {
	for _, p := range patterns {
		if strings.Contains(line, p.clue) {
			line = p.pattern.ReplaceAllString(line, p.with)
		}
	}
	return line
}
