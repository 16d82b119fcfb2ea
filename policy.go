package reprise

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/reprise-mq/reprise/internal/duration"
)

const (
	maxSteps      = 1000
	maxStep       = 365 * 24 * time.Hour
	maxMaxRetries = 1_000_000
)

// Policy says how long a failed message waits before each retry, and when to
// park it. The zero Policy is RocketMQ's own schedule: 16 retries over 4h45m40s.
// A Policy is a value: the With methods return a changed copy.
type Policy struct {
	steps      []time.Duration
	maxRetries int
	maxAge     time.Duration
	jitter     float64
}

var presets = map[string]Policy{
	"rocketmq": mustParse("10s 30s 1m 2m 3m 4m 5m 6m 7m 8m 9m 10m 20m 30m 1h 2h"),
	"payment":  mustParse("10s 30s 1m 5m 10m"),
	"order":    mustParse("10s 30s 1m 2m 5m 10m 30m 1h"),
	"log":      mustParse("30s 1m 2m 5m 10m 20m 30m 1h 1h 2h 2h 4h"),
}

// Preset returns a named policy: "rocketmq", "payment" (5 retries, steps up to
// 10 minutes), "order" (8, up to an hour) or "log" (12, up to 4 hours).
func Preset(name string) (Policy, error) {
	p, ok := presets[name]
	if !ok {
		return Policy{}, fmt.Errorf("unknown preset %q: use rocketmq, payment, order or log", name)
	}
	return p, nil
}

// Schedule retries once after each of the given waits.
func Schedule(first time.Duration, rest ...time.Duration) Policy {
	return Policy{steps: append([]time.Duration{first}, rest...), maxRetries: 1 + len(rest)}
}

// ParseSchedule reads waits separated by spaces or commas, such as "1s 5s 10m".
// A whole messageDelayLevel line from broker.conf gives the retries that a broker makes with it:
// 16, from the third level on.
func ParseSchedule(text string) (Policy, error) {
	key, value, found := strings.Cut(text, "=")
	delayLevels := found && strings.EqualFold(strings.TrimSpace(key), "messageDelayLevel")
	if delayLevels {
		text = value
	}
	var steps []time.Duration
	for _, field := range strings.FieldsFunc(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		step, err := duration.Parse(field)
		if err != nil {
			return Policy{}, err
		}
		steps = append(steps, step)
	}
	if len(steps) == 0 {
		return Policy{}, errors.New(`the schedule is empty: list its waits, such as "1s 5s 10s"`)
	}
	p := Schedule(steps[0], steps[1:]...)
	if delayLevels {
		const skippedLevels, brokerRetries = 2, 16
		steps = steps[min(skippedLevels, len(steps)-1):]
		p = Policy{steps: steps[:min(len(steps), brokerRetries)], maxRetries: brokerRetries}
	}
	return p, p.Validate()
}

func mustParse(schedule string) Policy {
	p, err := ParseSchedule(schedule)
	if err != nil {
		panic(err)
	}
	return p
}

// Exponential waits first, then factor times longer at each retry, up to limit.
func Exponential(first time.Duration, factor float64, limit time.Duration, retries int) Policy {
	return grow(first, limit, retries, func(step float64) float64 { return step * factor })
}

// Linear waits first, then increment longer at each retry, up to limit.
func Linear(first, increment, limit time.Duration, retries int) Policy {
	return grow(first, limit, retries, func(step float64) float64 { return step + float64(increment) })
}

// grow lists steps until they stop changing; the last one repeats from there.
func grow(first, limit time.Duration, retries int, next func(float64) float64) Policy {
	steps := []time.Duration{min(first, limit)}
	for len(steps) < retries && len(steps) <= maxSteps {
		last := steps[len(steps)-1]
		step := time.Duration(min(next(float64(last)), float64(limit))).Round(time.Millisecond)
		if step == last {
			break
		}
		steps = append(steps, step)
	}
	return Policy{steps: steps, maxRetries: retries}
}

func (p Policy) orDefault() Policy {
	if p.steps == nil {
		return presets["rocketmq"]
	}
	return p
}

// WithMaxRetries sets the number of retries. Past the end of the schedule its
// last wait repeats; 0 parks a message at its first failure.
func (p Policy) WithMaxRetries(n int) Policy {
	p = p.orDefault()
	p.maxRetries = n
	return p
}

// WithMaxAge parks a message whose next retry would come later than age after
// Reprise received it, or after the redrive that began a new round. 0 is no limit.
func (p Policy) WithMaxAge(age time.Duration) Policy {
	p = p.orDefault()
	p.maxAge = age
	return p
}

// WithJitter lengthens each wait by a random part of it, up to fraction (0 to
// 1). Jitter never shortens a wait.
func (p Policy) WithJitter(fraction float64) Policy {
	p = p.orDefault()
	p.jitter = fraction
	return p
}

// MaxRetries is the number of retries after the first delivery.
func (p Policy) MaxRetries() int { return p.orDefault().maxRetries }

// MaxAge is the limit set by WithMaxAge.
func (p Policy) MaxAge() time.Duration { return p.maxAge }

// Jitter is the fraction set by WithJitter.
func (p Policy) Jitter() float64 { return p.jitter }

// Wait is the wait before the given retry, counted from 1, without jitter.
func (p Policy) Wait(retry int) time.Duration {
	steps := p.orDefault().steps
	return steps[min(max(retry, 1), len(steps))-1]
}

// String lists the waits in the form that ParseSchedule reads.
func (p Policy) String() string {
	var waits []string
	for _, step := range p.steps {
		waits = append(waits, duration.Format(step))
	}
	if waits == nil {
		return presets["rocketmq"].String()
	}
	return strings.Join(waits, " ")
}

// Validate reports a value that is out of range. Reprise calls it when a route starts.
func (p Policy) Validate() error {
	switch {
	case len(p.steps) > maxSteps:
		return fmt.Errorf("the schedule has more than %d different steps: shorten it, since the last step repeats", maxSteps)
	case slices.ContainsFunc(p.steps, func(d time.Duration) bool { return d <= 0 || d > maxStep }):
		return errors.New("every wait must be longer than 0 and at most 365d")
	case p.maxRetries < 0 || p.maxRetries > maxMaxRetries:
		return fmt.Errorf("max_retries is %d: use 0 to %d", p.maxRetries, maxMaxRetries)
	case p.maxAge < 0:
		return errors.New("max_age is negative: use 0 for no limit")
	case !(p.jitter >= 0 && p.jitter <= 1):
		return fmt.Errorf("jitter is %g: use a fraction from 0 to 1, such as 0.2", p.jitter)
	}
	return nil
}

// policyJSON is stored in Postgres and in workflow histories, so its fields are frozen.
type policyJSON struct {
	Schedule   string  `json:"schedule"`
	MaxRetries int     `json:"max_retries"`
	MaxAge     string  `json:"max_age,omitempty"`
	Jitter     float64 `json:"jitter,omitempty"`
}

// MarshalJSON writes the form that the Temporal UI shows in a workflow's input.
func (p Policy) MarshalJSON() ([]byte, error) {
	stored := policyJSON{Schedule: p.String(), MaxRetries: p.MaxRetries(), Jitter: p.jitter}
	if p.maxAge > 0 {
		stored.MaxAge = duration.Format(p.maxAge)
	}
	return json.Marshal(stored)
}

// UnmarshalJSON reads what MarshalJSON wrote.
func (p *Policy) UnmarshalJSON(data []byte) error {
	stored := policyJSON{MaxAge: "0s"}
	if err := json.Unmarshal(data, &stored); err != nil {
		return err
	}
	schedule, err := ParseSchedule(stored.Schedule)
	if err != nil {
		return err
	}
	age, err := duration.Parse(stored.MaxAge)
	if err != nil {
		return err
	}
	*p = schedule.WithMaxRetries(stored.MaxRetries).WithMaxAge(age).WithJitter(stored.Jitter)
	return p.Validate()
}
