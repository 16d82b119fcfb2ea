package config

import (
	"errors"
	"time"

	"github.com/reprise-mq/reprise/internal/delivery/target"
	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/tlsfiles"
)

// HTTP is a target that takes each message as a POST.
type HTTP struct {
	URL            string            `yaml:"url"`
	Timeout        time.Duration     `yaml:"timeout" range:"positive"`
	Headers        map[string]string `yaml:"headers"`
	Secret         string            `yaml:"secret"`
	Success        *HTTPSuccess      `yaml:"success"`
	MaxHeaderBytes int               `yaml:"max_header_bytes" range:"positive"`
	TLS            *tlsfiles.Files   `yaml:"tls"`
	Auth           *HTTPAuth         `yaml:"auth" blank:"refuse"`
}

// Target builds the target. It makes no connection.
func (h *HTTP) Target(spec route.Spec) (target.Target, error) {
	config := target.HTTPConfig{URL: h.URL, Headers: h.Headers, Secret: h.Secret, MaxHeaderBytes: h.MaxHeaderBytes}
	var err error
	if h.Success != nil {
		if config.Success, err = h.Success.rule(); err != nil {
			return nil, err
		}
	}
	if h.TLS != nil {
		if config.TLS, err = h.TLS.Load(); err != nil {
			return nil, err
		}
	}
	if h.Auth != nil {
		if config.Auth, err = h.issuer(); err != nil {
			return nil, err
		}
	}
	return target.NewHTTP(config, spec)
}

// tlsFiles may have nils.
func (h *HTTP) tlsFiles() []*tlsfiles.Files {
	if h.Auth != nil && h.Auth.OAuth2 != nil {
		return []*tlsfiles.Files{h.TLS, h.Auth.OAuth2.TLS}
	}
	return []*tlsfiles.Files{h.TLS}
}

// HTTPSuccess replaces the default rule for which 2xx answers are successes: with the word "status", or with a
// JSON field and its value.
type HTTPSuccess struct {
	Word   string
	JSON   string `yaml:"json"`
	Equals string `yaml:"equals"`
}

func (s *HTTPSuccess) setShorthand(word string) { s.Word = word }

func (s *HTTPSuccess) rule() (target.Success, error) {
	if s.Word != "status" && (s.JSON == "" || s.Equals == "") {
		return target.Success{}, errors.New("success must be status, for any 2xx, or a field and its value, " +
			"such as {json: code, equals: 0}")
	}
	return target.Success{Status: s.Word == "status", JSON: s.JSON, Equals: s.Equals}, nil
}

// HandBack is a target that returns each message to one consumer group: Group,
// or with Origin the group whose dead letter it was.
type HandBack struct {
	Group  string
	Origin bool `yaml:"origin"`
}

func (h *HandBack) setShorthand(group string) { h.Group = group }

type targetSection struct {
	HTTP          *HTTP     `yaml:"http"`
	ConsumerGroup *HandBack `yaml:"consumer_group"`
	Topic         string    `yaml:"topic"`
}

// build needs the route's source to be built already.
func (s targetSection) build(at place, r *Route) {
	r.HTTP, r.HandBack, r.Topic = s.HTTP, s.ConsumerGroup, s.Topic
	switch {
	case count(s.HTTP != nil, s.ConsumerGroup != nil, s.Topic != "") != 1:
		at.failf("give one target: http: {url: U}, consumer_group: G or topic: T")
	case s.HTTP != nil:
		r.Spec.Target = "POST " + checkURL(at.key("http").key("url"), s.HTTP.URL)
		if !at.failed() {
			_, err := s.HTTP.Target(r.Spec)
			at.key("http").check(err)
		}
	case s.ConsumerGroup != nil:
		r.Spec.Target = s.ConsumerGroup.check(at.key("consumer_group"), r.DeadLetters)
	case rocketmq.IsGroupTopic(s.Topic):
		at.key("topic").failf("%s belongs to a consumer group: to reach that group, use the target consumer_group: G", s.Topic)
	default:
		at.key("topic").check(rocketmq.CheckTopic(s.Topic))
		r.Spec.Target = "topic " + s.Topic
	}
}

func (h *HandBack) check(at place, drained *DeadLetters) (description string) {
	switch {
	case h.Origin && drained == nil:
		at.failf("only a dead_letters source knows which group a message came from: name the group instead")
	case h.Origin:
		return "the consumer group it came from"
	case h.Group == "":
		at.failf("give a group's name, or {origin: true} for the group that each dead letter came from")
	case drained != nil && len(drained.Groups) != 1:
		at.failf("the source drains several groups, and %s would get the others' messages: write consumer_group: {origin: true}", h.Group)
	default:
		checkGroup(at, h.Group)
	}
	return "consumer group " + h.Group
}
