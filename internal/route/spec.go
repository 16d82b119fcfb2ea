// Package route defines a route's settings and the decisions that follow from
// them alone: a message's policy, its dedupe key, and what comes after a failure.
package route

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/reprise-mq/reprise"
)

// Spec is a route without its source's and target's connections. It is stored
// in Postgres for other processes to read, so it holds no secrets.
// WithDefaults says what each zero value means.
type Spec struct {
	Name string `json:"name"`
	// Source and Target describe the route's ends to people.
	Source string `json:"source"`
	Target string `json:"target"`
	Reads  Reads  `json:"reads,omitzero"`
	// Cluster names the RocketMQ cluster of its source and its target. Empty is the default one.
	Cluster string `json:"cluster,omitempty"`
	// TaskQueue is where the route's workflows and attempts run.
	TaskQueue string `json:"task_queue"`
	// Hosted is true when a Go program, not the service, runs the route's attempts.
	Hosted bool `json:"hosted"`
	// OnDemand means that the program runs only while it has work, so its absence does not show that the route is unused.
	OnDemand bool `json:"on_demand,omitempty"`
	// HandsBack is true when the target is a consumer group.
	HandsBack bool `json:"hands_back,omitempty"`

	Policy reprise.Policy `json:"policy"`
	// Rules choose another policy for some messages. The first match wins.
	Rules  []Rule `json:"rules"`
	Dedupe Dedupe `json:"dedupe"`
	Order  Order  `json:"order,omitzero"`
	// UnsafeToRepeat parks a message whose attempt may or may not have taken effect.
	UnsafeToRepeat bool `json:"unsafe_to_repeat"`

	Timeout time.Duration `json:"timeout"`
	// Concurrency applies to each process, and Rate (attempts a second; 0 is no limit) to all of them together.
	Concurrency int     `json:"concurrency"`
	Rate        float64 `json:"rate"`
	// Adaptive makes Concurrency a ceiling, below which the route finds what its target takes.
	Adaptive bool `json:"adaptive,omitempty"`
	// Lease is how long a dead process keeps its messages from being attempted elsewhere.
	Lease time.Duration `json:"lease"`
	// ParkedWait is how long a workflow waits for signals after parking.
	ParkedWait time.Duration `json:"parked_wait"`

	Cohort  Cohort  `json:"cohort"`
	Breaker Breaker `json:"breaker"`
}

// Cohort is the route's budget of workflow starts. Past it, messages share workflows.
type Cohort struct {
	MaxSize int     `json:"max_size"`
	Burst   int     `json:"burst"`
	Rate    float64 `json:"rate"`
}

// Breaker holds a route while its target is unreachable.
type Breaker struct {
	Disabled bool `json:"disabled"`
	// Threshold is how many different messages in a row must find the target unreachable.
	Threshold int           `json:"threshold"`
	MaxHold   time.Duration `json:"max_hold"`
}

// WithDefaults fills in every zero setting that has a default.
func (s Spec) WithDefaults() Spec {
	s.Timeout = cmp.Or(s.Timeout, 10*time.Second)
	if s.Adaptive {
		s.Concurrency = cmp.Or(s.Concurrency, 512)
	}
	s.Concurrency = cmp.Or(s.Concurrency, 64)
	s.Lease = cmp.Or(s.Lease, 15*time.Second)
	s.ParkedWait = cmp.Or(s.ParkedWait, 72*time.Hour)
	s.Cohort.MaxSize = cmp.Or(s.Cohort.MaxSize, 5000)
	s.Cohort.Burst = cmp.Or(s.Cohort.Burst, 100)
	s.Cohort.Rate = cmp.Or(s.Cohort.Rate, 2)
	s.Breaker.Threshold = cmp.Or(s.Breaker.Threshold, 10)
	s.Breaker.MaxHold = cmp.Or(s.Breaker.MaxHold, 24*time.Hour)
	return s
}

var namePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.@-]{0,99}$`)

// Validate reports the first setting that is out of range, after defaults.
func (s Spec) Validate() error {
	s = s.WithDefaults()
	switch {
	case !namePattern.MatchString(s.Name):
		return fmt.Errorf("route name %q: use up to 100 letters, digits and _ . @ -, starting with a letter or digit", s.Name)
	case s.Timeout < 0 || s.Timeout > time.Hour:
		return errors.New("timeout must be between 0 and 1h")
	case s.Concurrency < 0 || s.Concurrency > 10_000:
		return errors.New("concurrency must be between 1 and 10000")
	case !(s.Rate >= 0):
		return errors.New("rate must not be negative: use 0 for no limit")
	case s.Lease < time.Second:
		return errors.New("lease must be at least 1s")
	case s.ParkedWait < 0:
		return errors.New("parked_wait must not be negative")
	case s.Cohort.MaxSize < 0 || s.Cohort.MaxSize > 10_000:
		return errors.New("cohort max_size must be between 1 and 10000")
	case s.Cohort.Burst < 0 || !(s.Cohort.Rate > 0):
		return errors.New("cohort burst and rate must be positive")
	case s.Breaker.Threshold < 2:
		return errors.New("breaker threshold must be at least 2, or one bad message would hold the route")
	case s.Breaker.MaxHold < 0:
		return errors.New("breaker max_hold must be positive")
	}
	for i, rule := range s.Rules {
		if err := rule.Validate(); err != nil {
			return fmt.Errorf("rule %d: %w", i+1, err)
		}
	}
	return errors.Join(s.Policy.Validate(), s.Dedupe.Validate(), s.Order.Validate())
}
