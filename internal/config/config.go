// Package config reads reprise.yaml into checked settings. It refuses unknown
// keys and routes that cannot work, and each refusal names the file and line.
package config

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"io"
	"maps"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/reprise-mq/reprise/internal/alerts"
	"github.com/reprise-mq/reprise/internal/engine"
	"github.com/reprise-mq/reprise/internal/signin"
	"github.com/reprise-mq/reprise/internal/tlsfiles"
)

const maxFileBytes = 4 << 20

// Config is a whole configuration.
type Config struct {
	// Routes and Tokens are sorted by name.
	Routes     []Route
	Tokens     []Token
	TemporalUI string
	TaskQueue  string
	// Clusters are by name. The default one is always there, under the empty name.
	Clusters map[string]Cluster
	// OIDC is nil unless people sign in.
	OIDC *signin.Config
	// Certificate is nil unless the service is to speak TLS.
	Certificate *tls.Certificate
	Retention   Retention
	Alerts      alerts.Config
	// Digest names the file's content.
	Digest string
}

// Retention says how long finished work is remembered. Zero takes the default.
type Retention struct {
	Dedupe    time.Duration `yaml:"dedupe" range:"positive"`
	History   time.Duration `yaml:"history" range:"positive"`
	Discarded time.Duration `yaml:"discarded" range:"positive"`
	Audit     time.Duration `yaml:"audit" range:"positive"`
}

type fileSection struct {
	Routes     map[string]routeSection    `yaml:"routes"`
	Tokens     map[string]tokenSection    `yaml:"tokens"`
	TemporalUI string                     `yaml:"temporal_ui"`
	TaskQueue  string                     `yaml:"task_queue"`
	RocketMQ   rocketMQSection            `yaml:"rocketmq"`
	Clusters   map[string]rocketMQSection `yaml:"clusters"`
	OIDC       *signin.Config             `yaml:"oidc"`
	TLS        *certificateSection        `yaml:"tls"`
	Retention  Retention                  `yaml:"retention"`
	Alerts     alerts.Config              `yaml:"alerts"`
}

type certificateSection struct {
	Cert string `yaml:"cert"`
	Key  string `yaml:"key"`
}

func (s *certificateSection) build(at place) *tls.Certificate {
	if s == nil {
		return nil
	}
	if s.Cert == "" || s.Key == "" {
		at.failf("give both cert and key, as the names of PEM files")
		return nil
	}
	loaded, err := (&tlsfiles.Files{Cert: s.Cert, Key: s.Key}).Load()
	if !at.check(err) {
		return nil
	}
	return &loaded.Certificates[0]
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
	data, err := read(path)
	if err != nil {
		return nil, err
	}
	return Parse(path, data, getenv)
}

func read(path string) ([]byte, error) {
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
	return data, nil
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
		Tokens:      buildTokens(top.key("tokens"), file.Tokens),
		TemporalUI:  strings.TrimRight(cmp.Or(file.TemporalUI, getenv("TEMPORAL_UI_URL")), "/"),
		TaskQueue:   cmp.Or(file.TaskQueue, getenv("REPRISE_TASK_QUEUE"), engine.DefaultTaskQueue),
		Clusters:    buildClusters(top, file, getenv),
		Certificate: file.TLS.build(top.key("tls")),
		OIDC:        file.OIDC,
		Digest:      digest(data),
		Alerts:      file.Alerts,
		Retention:   file.Retention,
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
