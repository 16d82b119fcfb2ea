// Package config reads reprise.yaml into checked settings. It refuses unknown
// keys and routes that cannot work, and each refusal names the file and line.
package config

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/reprise-mq/reprise/internal/alerts"
	"github.com/reprise-mq/reprise/internal/engine"
	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/internal/tlsfiles"
	"github.com/reprise-mq/reprise/internal/wire"
)

const maxFileBytes = 4 << 20

// Config is a whole configuration.
type Config struct {
	// Routes and Tokens are sorted by name.
	Routes     []Route
	Tokens     []Token
	TemporalUI string
	TaskQueue  string
	// RocketMQ has no name servers when none is set, and then no route needs one.
	RocketMQ  rocketmq.Cluster
	Retention Retention
	Alerts    alerts.Config
}

// Token lets its holder use the API in one role: read, ingest or operate.
type Token struct{ Name, Secret, Role string }

// Retention says how long finished work is remembered. Zero takes the default.
type Retention struct {
	Dedupe    time.Duration `yaml:"dedupe" range:"positive"`
	History   time.Duration `yaml:"history" range:"positive"`
	Discarded time.Duration `yaml:"discarded" range:"positive"`
	Audit     time.Duration `yaml:"audit" range:"positive"`
}

type fileSection struct {
	Routes     map[string]routeSection `yaml:"routes"`
	Tokens     map[string]tokenSection `yaml:"tokens"`
	TemporalUI string                  `yaml:"temporal_ui"`
	TaskQueue  string                  `yaml:"task_queue"`
	RocketMQ   rocketMQSection         `yaml:"rocketmq"`
	Retention  Retention               `yaml:"retention"`
	Alerts     alerts.Config           `yaml:"alerts"`
}

type tokenSection struct {
	Secret string `yaml:"secret"`
	Role   string `yaml:"role"`
}

type rocketMQSection struct {
	NameServers   []string        `yaml:"name_servers"`
	AccessKey     string          `yaml:"access_key"`
	SecretKey     string          `yaml:"secret_key"`
	SecurityToken string          `yaml:"security_token"`
	TLS           *tlsfiles.Files `yaml:"tls"`
}

// Load reads the file at path, taking variables from the process's environment.
func Load(path string) (*Config, error) { return load(path, os.Getenv) }

// LoadOffline is Load for a caller that will make no connection: routes may need a name server that is not set.
func LoadOffline(path string) (*Config, error) {
	return load(path, func(name string) string {
		if name == "ROCKETMQ_NAMESRV" {
			return cmp.Or(os.Getenv(name), "unset.invalid")
		}
		return os.Getenv(name)
	})
}

func load(path string, getenv func(string) string) (*Config, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("read the configuration: %w", err)
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err != nil {
		return nil, fmt.Errorf("read the configuration: %w", err)
	}
	if len(data) > maxFileBytes {
		return nil, fmt.Errorf("%s is larger than %d MiB, the limit for a configuration", path, maxFileBytes>>20)
	}
	return Parse(path, data, getenv)
}

// FromEnvironment is the configuration of an empty file: no routes, and the
// settings that variables give.
func FromEnvironment() (*Config, error) { return Parse("the environment", nil, os.Getenv) }

// Parse reads a configuration. name is what errors call it.
func Parse(name string, data []byte, getenv func(string) string) (*Config, error) {
	var file fileSection
	top := place{report: &report{file: name, lines: map[string]int{}}}
	if decode(top, data, getenv, &file); top.failed() {
		return nil, top.err()
	}
	cfg := &Config{
		Tokens:     buildTokens(top.key("tokens"), file.Tokens),
		TemporalUI: strings.TrimRight(cmp.Or(file.TemporalUI, getenv("TEMPORAL_UI_URL")), "/"),
		TaskQueue:  cmp.Or(file.TaskQueue, getenv("REPRISE_TASK_QUEUE"), engine.DefaultTaskQueue),
		RocketMQ:   file.RocketMQ.build(top.key("rocketmq"), getenv),
		Alerts:     file.Alerts,
		Retention:  file.Retention,
	}
	if cfg.TemporalUI != "" {
		checkURL(top.key("temporal_ui"), cfg.TemporalUI)
	}
	for _, name := range slices.Sorted(maps.Keys(file.Routes)) {
		cfg.Routes = append(cfg.Routes, file.Routes[name].build(top.key("routes").key(name), name, cfg.TaskQueue))
	}
	if !top.failed() {
		checkCombinations(top.key("routes"), cfg)
	}
	if top.failed() {
		return nil, top.err()
	}
	return cfg, nil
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
		at.key("role").oneOf(token.Role, "read", "ingest", "operate")
		tokens = append(tokens, Token{Name: name, Secret: token.Secret, Role: token.Role})
	}
	return tokens
}

func (s rocketMQSection) build(at place, getenv func(string) string) rocketmq.Cluster {
	cluster := rocketmq.Cluster{
		AccessKey:     cmp.Or(s.AccessKey, getenv("ROCKETMQ_ACCESS_KEY")),
		SecretKey:     cmp.Or(s.SecretKey, getenv("ROCKETMQ_SECRET_KEY")),
		SecurityToken: cmp.Or(s.SecurityToken, getenv("ROCKETMQ_SECURITY_TOKEN")),
	}
	var err error
	if s.TLS != nil {
		cluster.TLS, err = s.TLS.Load()
	} else {
		cluster.TLS, err = tlsfiles.ForRocketMQ(getenv)
	}
	at.key("tls").check(err)
	if (cluster.AccessKey == "") != (cluster.SecretKey == "") {
		at.failf("give both access_key and secret_key (or ROCKETMQ_ACCESS_KEY and ROCKETMQ_SECRET_KEY), or neither")
	}
	list, origin := strings.Join(s.NameServers, ";"), ""
	if list == "" {
		list, origin = getenv("ROCKETMQ_NAMESRV"), "from ROCKETMQ_NAMESRV: "
	}
	if list != "" {
		if cluster.NameServers, err = rocketmq.ParseNameServers(list); err != nil {
			at.key("name_servers").failf("%s%v", origin, err)
		}
	}
	return cluster
}

// checkURL returns the URL without the parts that may hold a secret. For the
// same reason its refusal does not quote the value.
func checkURL(at place, text string) (public string) {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		at.failf("give a URL that starts with http:// or https://, such as http://127.0.0.1:9000/orders")
		return ""
	}
	return u.Scheme + "://" + u.Host + u.EscapedPath()
}
