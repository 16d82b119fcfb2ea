package alerts

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/reprise-mq/reprise/internal/route"
)

// Config is the "alerts" section of the configuration. Its zero value records
// every kind of alert and sends none.
type Config struct {
	Webhooks []Webhook `yaml:"webhooks"`
	// ConsoleURL is where readers reach the console. With it, alerts carry a link.
	ConsoleURL string `yaml:"console_url"`
	// Language is that of the summaries: en, the default, or zh.
	Language string `yaml:"language"`
	// Interval is the time between checks. The default is 10 seconds.
	Interval time.Duration `yaml:"interval"`

	NewCause Switch `yaml:"new_cause"`
	Breaker  Switch `yaml:"breaker"`
	Failing  Switch `yaml:"failing"`
	Blocked  Switch `yaml:"blocked"`
	// Troubles covers what keeps Reprise itself from working: its servers, its workers and its sources.
	Troubles Switch `yaml:"troubles"`
	// Surge fires when a route parks Count messages within Window: by default 100 in 5 minutes.
	Surge Threshold `yaml:"surge"`
	// Backlog fires when at least Count messages wait on a route and their number
	// has grown over Window: by default 1,000 and 5 minutes.
	Backlog Threshold `yaml:"backlog"`
}

// Switch turns off a kind of alert that has no other setting.
type Switch struct {
	Disabled bool `yaml:"disabled"`
}

// Threshold says when a number of messages is worth an alert.
type Threshold struct {
	Disabled bool          `yaml:"disabled"`
	Count    int           `yaml:"count"`
	Window   time.Duration `yaml:"window"`
}

// Format is the kind of service behind a webhook.
type Format string

// The formats.
const (
	Generic  Format = "generic"
	Slack    Format = "slack"
	DingTalk Format = "dingtalk"
	Feishu   Format = "feishu"
	WeCom    Format = "wecom"
)

// Webhook receives alerts. Its URL is as secret as its Secret: chat services put the credential there.
type Webhook struct {
	// Name stands for the webhook in logs and in the database. The default is the format.
	Name string `yaml:"name"`
	// Format is by default that of the chat service that URL belongs to, or else Generic.
	Format Format `yaml:"format"`
	URL    string `yaml:"url"`
	// Secret signs requests in the generic, DingTalk and Feishu formats.
	Secret string `yaml:"secret"`
	// Routes, unless nil, limits it to these routes' alerts, and those about the whole installation.
	Routes route.Patterns `yaml:"routes" blank:"refuse"`
}

// webhooksFor names the webhooks that take an alert about the route. An empty name is the whole installation.
func (c Config) webhooksFor(routeName string) (names []string) {
	for _, webhook := range c.Webhooks {
		if routeName == "" || webhook.Routes.Match(routeName) {
			names = append(names, webhook.withDefaults().Name)
		}
	}
	return names
}

// Within leaves out the webhooks that take alerts about any other routes than these.
func (c Config) Within(routes route.Patterns) Config {
	c.Webhooks = slices.DeleteFunc(slices.Clone(c.Webhooks), func(w Webhook) bool { return !routes.Covers(w.Routes) })
	return c
}

func (c Config) withDefaults() Config {
	c.Interval = cmp.Or(c.Interval, 10*time.Second)
	c.Surge.Count = cmp.Or(c.Surge.Count, 100)
	c.Surge.Window = cmp.Or(c.Surge.Window, 5*time.Minute)
	c.Backlog.Count = cmp.Or(c.Backlog.Count, 1000)
	c.Backlog.Window = cmp.Or(c.Backlog.Window, 5*time.Minute)
	return c
}

// robots are the services that refuse any format but their own, and say so only inside a 200.
var robots = []struct {
	format Format
	hosts  []string
	path   string
}{
	{DingTalk, []string{"oapi.dingtalk.com", "oapi.dingtalk.io"}, "/robot/send/"},
	{Feishu, []string{"open.feishu.cn", "open.larksuite.com", "open.larkoffice.com"}, "/open-apis/bot/v2/hook/"},
	{WeCom, []string{"qyapi.weixin.qq.com"}, "/cgi-bin/webhook/send/"},
}

// robotAt returns the format that a URL asks for, if any. Its host makes that certain. Its path makes it
// likely, as for a private installation or a relay.
func robotAt(text string) (format Format, certain bool) {
	address, err := url.Parse(text)
	if err != nil {
		return "", false
	}
	for _, robot := range robots {
		certain = slices.Contains(robot.hosts, strings.ToLower(strings.TrimSuffix(address.Hostname(), ".")))
		if certain || strings.Contains(address.Path+"/", robot.path) {
			return robot.format, certain
		}
	}
	return "", false
}

func (w Webhook) withDefaults() Webhook {
	likely, _ := robotAt(w.URL)
	w.Format = cmp.Or(w.Format, likely, Generic)
	w.Name = cmp.Or(w.Name, string(w.Format))
	return w
}

// Validate reports the first setting that cannot work.
func (c Config) Validate() error {
	c = c.withDefaults()
	switch {
	case c.Interval < 100*time.Millisecond || c.Interval > time.Minute:
		return errors.New("interval must be between 100ms and 1m")
	case c.phrases() == phrases{}:
		return errors.New("language must be en or zh")
	case len(c.ConsoleURL) > maxLinkBytes:
		return fmt.Errorf("console_url must be at most %d bytes", maxLinkBytes)
	case c.ConsoleURL != "" && !isWebAddress(c.ConsoleURL):
		return errors.New("console_url must start with http:// or https:// and a host")
	}
	named := map[string]bool{}
	for _, webhook := range c.Webhooks {
		name := webhook.withDefaults().Name
		if err := webhook.Validate(); err != nil {
			return fmt.Errorf("webhook %s: %w", name, err)
		}
		if named[name] {
			return fmt.Errorf("two webhooks are called %q: give each its own name", name)
		}
		named[name] = true
	}
	return errors.Join(c.Surge.Validate(), c.Backlog.Validate())
}

// Validate refuses numbers that are out of range.
func (t Threshold) Validate() error {
	switch {
	case t.Count < 0:
		return errors.New("count must be positive: to turn the alert off, write disabled: true")
	case t.Window != 0 && (t.Window < time.Second || t.Window > 24*time.Hour):
		return errors.New("window must be between 1s and 24h")
	}
	return nil
}

var webhookName = regexp.MustCompile(`^[\pL\pN_.-]+$`)

// Validate reports what is wrong without quoting the URL or the secret.
func (w Webhook) Validate() error {
	w = w.withDefaults()
	if needed, certain := robotAt(w.URL); certain && w.Format != needed {
		return fmt.Errorf("the url is %s's, which does not take the format %q: remove format", needed, w.Format)
	}
	switch w.Format {
	case DingTalk, Feishu:
	case Generic:
		if _, err := webhooks.NewWebhook(w.Secret); w.Secret != "" && err != nil {
			return errors.New(`secret must be base64, optionally after "whsec_": make one with "openssl rand -base64 32"`)
		}
	case Slack, WeCom:
		if w.Secret != "" {
			return fmt.Errorf("%s webhooks are not signed, their URL is the credential: remove secret", w.Format)
		}
	default:
		return fmt.Errorf("format %q is unknown: use generic, slack, dingtalk, feishu or wecom", w.Format)
	}
	switch {
	case !webhookName.MatchString(w.Name) || utf8.RuneCountInString(w.Name) > 64:
		return errors.New("name must be up to 64 letters, digits and _ . -")
	case !isWebAddress(w.URL):
		return errors.New("url must start with http:// or https:// and a host")
	}
	return w.Routes.Validate()
}

func isWebAddress(text string) bool {
	u, err := url.Parse(text)
	return err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Host != ""
}
