package delivery

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/reprise-mq/reprise/internal/store"
)

// Lease is a claim as the process that holds it knows it.
type Lease struct {
	*store.Claim
	began time.Time
	// until is measured from began, on the monotonic clock, and is never later than the database's expiry.
	until atomic.Int64
}

// NewLease must be called before the claim is sent to the database.
func (r *Route) NewLease() *Lease {
	l := &Lease{Claim: store.NewClaim(r.Lease), began: time.Now()}
	l.until.Store(int64(r.Lease))
	return l
}

// keep renews the lease until ended is closed.
func (l *Lease) keep(s *store.Store, ended <-chan struct{}) {
	ticker := time.NewTicker(l.Lease / 4)
	defer ticker.Stop()
	for {
		select {
		case <-ended:
			return
		case <-ticker.C:
		}
		asked := time.Since(l.began)
		ctx, cancel := context.WithTimeout(context.Background(), l.Lease)
		// After a gap some messages may be in other hands, so the lease stays lost.
		// Renewing still protects the deliveries that are under way.
		if s.Renew(ctx, l.Claim) == nil && l.held() {
			l.until.Store(int64(asked + l.Lease))
		}
		cancel()
	}
}

// held reports whether it is certain that nobody else has taken the messages.
func (l *Lease) held() bool { return time.Since(l.began) < time.Duration(l.until.Load()) }
