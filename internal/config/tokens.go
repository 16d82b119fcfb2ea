package config

import (
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/wire"
)

// Token lets its holder use the API in one role, on some routes or, with nil, on all.
type Token struct {
	Name, Secret, Role string
	Routes             route.Patterns
}

type tokenSection struct {
	Secret string         `yaml:"secret"`
	Role   string         `yaml:"role"`
	Routes route.Patterns `yaml:"routes" blank:"refuse"`
}

func buildTokens(at place, sections map[string]tokenSection) []Token {
	var tokens []Token
	owners := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(sections)) {
		token, at := sections[name], at.key(name)
		token.Secret = strings.TrimSpace(token.Secret) // one read from a file often ends in a newline
		switch {
		case len(token.Secret) < wire.MinSecretLength:
			at.key("secret").failf("a secret needs %d or more characters; `openssl rand -hex 16` makes one", wire.MinSecretLength)
		case strings.ContainsFunc(token.Secret, func(r rune) bool { return r <= ' ' || r >= unicode.MaxASCII }):
			at.key("secret").failf("a secret travels in a header, so use ASCII with no spaces or line breaks")
		case owners[token.Secret] != "":
			at.key("secret").failf("token %q has the same secret: give each its own", owners[token.Secret])
		}
		owners[token.Secret] = name
		at.key("role").oneOf(token.Role, "monitor", "read", "ingest", "operate")
		at.key("routes").check(token.Routes.Validate())
		tokens = append(tokens, Token{Name: name, Secret: token.Secret, Role: token.Role, Routes: token.Routes})
	}
	return tokens
}
