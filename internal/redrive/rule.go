package redrive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/reprise-mq/reprise/internal/duration"
	"github.com/reprise-mq/reprise/internal/redrive/pace"
	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/store"
)

const (
	defaultRuleDelay  = 5 * time.Minute
	defaultRuleRate   = 10
	defaultRuleRounds = 3
	maxRuleRounds     = 100
)

// Rule redrives a route's dead letters without anyone asking. It takes those
// that meet all of its conditions.
type Rule struct {
	// Route is the route under which the configuration lists the rule.
	Route string `yaml:"-"`
	// Cause is a cause's ID or its whole text.
	Cause string `yaml:"cause"`
	// Error is text that the last error contains, in any case.
	Error string `yaml:"error"`
	// Delay is how long a message stays parked before each round. The default is 5 minutes.
	Delay time.Duration `yaml:"delay"`
	// Rate is in messages a second. The default is 10.
	Rate float64 `yaml:"rate"`
	// MaxRounds leaves a message parked once it has been redriven this often, by anyone. The default is 3.
	MaxRounds int `yaml:"max_rounds"`
}

func (r Rule) withDefaults() Rule {
	r.Delay = cmp.Or(r.Delay, defaultRuleDelay)
	r.Rate = cmp.Or(r.Rate, defaultRuleRate)
	r.MaxRounds = cmp.Or(r.MaxRounds, defaultRuleRounds)
	return r
}

// Validate reports the first setting that is missing or out of range.
func (r Rule) Validate() error {
	r = r.withDefaults()
	switch {
	case r.Cause == "" && r.Error == "":
		return errors.New("say what to redrive: give cause (an ID from `reprise dlq causes`) or error (text that the error contains)")
	case r.Delay < time.Second:
		return errors.New("delay must be at least 1s")
	case r.MaxRounds < 1 || r.MaxRounds > maxRuleRounds:
		return fmt.Errorf("max_rounds must be between 1 and %d", maxRuleRounds)
	}
	return CheckRate(r.Rate)
}

// Name spells out the conditions. It is the actor of the rule's jobs, and stays
// the same when the rule's other settings change.
func (r Rule) Name() string {
	name := "rule " + r.Route
	if r.Cause != "" {
		name += fmt.Sprintf(" cause=%q", r.Cause)
	}
	if r.Error != "" {
		name += fmt.Sprintf(" error=%q", r.Error)
	}
	return name
}

// interval is the time between searches for messages that are due.
func (r Rule) interval() time.Duration { return min(r.Delay/2, time.Minute) }

// redrivable are the reasons for parking that a rule may overrule. The others
// mean that a person parked the message, or that a repeat could do harm or cannot work.
var redrivable = []route.Reason{route.Exhausted, route.Permanent, route.TooOld, route.RedriveFailed, route.WorkflowEnded,
	route.Expired}

// apply starts a job for the messages that are due under the rule, if there are any.
func (s *Service) apply(ctx context.Context, r Rule) error {
	if mine, err := s.store.ClaimChore(ctx, r.Name(), r.interval()); err != nil || !mine {
		return err
	}
	job := store.NewJob{
		Filter: store.Filter{Route: r.Route, Cause: r.Cause, Error: r.Error}, Options: pace.Defaults(),
		Rule: &store.JobRule{Delay: r.Delay, MaxRounds: r.MaxRounds, Reasons: redrivable},
	}
	job.Options.Rate = r.Rate
	by := store.Change{
		Actor:  r.Name(),
		Reason: fmt.Sprintf("automatic redrive: parked for %s, with fewer than %d redrives", duration.Format(r.Delay), r.MaxRounds),
	}
	var id int64
	err := s.store.ChangeJobs(ctx, func(tx store.JobTx) error {
		latest, err := tx.LockRule(ctx, r.Name())
		if err != nil {
			return err
		}
		if !r.mayFollow(latest) {
			return store.ErrNothingSelected
		}
		if id, err = create(ctx, tx, job, true, by); err != nil || latest.State != store.JobStopped {
			return err
		}
		stopped, err := tx.Lock(ctx, latest.ID)
		if err != nil {
			return err
		}
		return steer(ctx, stopped, Cancel, store.Change{Actor: r.Name(), Reason: fmt.Sprintf("job %d takes over", id)})
	})
	switch {
	case errors.Is(err, store.ErrNothingSelected):
		return nil
	case err != nil:
		return err
	}
	slog.InfoContext(ctx, "a rule started a redrive job", "rule", r.Name(), "job", id)
	s.wake()
	return nil
}

// mayFollow is false while the rule's latest job is at work or paused, and for one delay after it was stopped or cancelled.
func (r Rule) mayFollow(latest store.RuleJob) bool {
	switch {
	case latest.ID == 0, latest.State == store.JobFinished:
		return true
	case latest.State.Active(), latest.State == store.JobPaused:
		return false
	}
	return latest.Unchanged >= r.Delay
}
