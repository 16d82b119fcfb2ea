package store

import (
	"cmp"
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/reprise-mq/reprise/internal/lifecycle"
	"github.com/reprise-mq/reprise/internal/route"
)

// Admission is what became of a failure. ID and Parked are set if it won its key and was stored.
type Admission struct {
	State  KeyState
	ID     int64
	Parked route.Reason
	// TwinGroup is set, with ID, for a duplicate that is the twin of that group's dead letter.
	TwinGroup string
}

// Admit stores, in one transaction, each failure whose dedupe key is free. A failure is the outcome
// of a delivery that was made elsewhere, so it is of a message that is not stored and has no claim.
func (s *Store) Admit(ctx context.Context, failures []Outcome) (admissions []Admission, err error) {
	err = transactByKey(ctx, s.hot, func(ctx context.Context, tx pgx.Tx) error {
		admissions, err = admit(ctx, tx, failures)
		return err
	})
	return admissions, err
}

func admit(ctx context.Context, tx pgx.Tx, failures []Outcome) ([]Admission, error) {
	twins, err := findTwins(ctx, tx, failures)
	if err != nil {
		return nil, err
	}
	ids, now, err := newMessageIDs(ctx, tx, len(failures))
	if err != nil {
		return nil, err
	}
	// A twin's key leads to the record that is there already.
	claims := make([]KeyClaim, len(failures))
	for i, f := range failures {
		claims[i] = KeyClaim{Key: f.Key, Content: f.Content, message: cmp.Or(twins[i].id, ids[i])}
	}
	answers, err := claimKeys(ctx, tx, claims)
	if err != nil {
		return nil, err
	}
	if err := keepOrder(ctx, tx, failures, answers); err != nil {
		return nil, err
	}
	admissions := make([]Admission, len(failures))
	var admitted []numberedFailure
	for i, f := range failures {
		switch twin := twins[i]; {
		case twin.group != "":
			admissions[i] = Admission{State: KeyDuplicate, ID: twin.id, TwinGroup: twin.group}
		case answers[i].State != KeyWon:
			admissions[i].State = answers[i].State
		case twin.id != 0:
			admissions[i] = Admission{State: KeyDuplicate, ID: twin.id, TwinGroup: f.Message.Properties[route.GroupProperty]}
			if err := joinTwin(ctx, tx, twin.id, admissions[i].TwinGroup); err != nil {
				return nil, err
			}
		default:
			if answers[i].Started {
				// Reprise's own delivery of the message began, and may have taken effect.
				f.Verdict = route.Verdict{Park: route.OutcomeUnknown}
				f.Result.Cause, f.Result.Error = route.Interrupted, route.Interrupted+"\nlast error: "+f.Result.Error
			}
			admissions[i] = Admission{State: KeyWon, ID: ids[i], Parked: f.Verdict.Park}
			admitted = append(admitted, numberedFailure{ids[i], f})
		}
	}
	moves, err := storeFailures(ctx, tx, now, admitted)
	if err != nil {
		return nil, err
	}
	_, err = apply(ctx, tx, moves)
	return admissions, err
}

// keepOrder has a failure that must be admitted again keep its place: those after
// it with its order key are told to ask again too, and give up the dedupe keys that they won.
func keepOrder(ctx context.Context, tx pgx.Tx, failures []Outcome, answers []KeyAnswer) error {
	var (
		cut   = map[string]bool{}
		freed [][16]byte
	)
	for i, f := range failures {
		if f.Entry.OrderKey == "" {
			continue
		}
		switch line := lineName(f.Entry.Route, f.Entry.OrderKey); {
		case cut[line]:
			if answers[i].State == KeyWon {
				freed = append(freed, f.Key)
			}
			answers[i].State = KeyBusy
		case answers[i].State == KeyBusy || answers[i].State == KeyConflict:
			cut[line] = true
		}
	}
	if len(freed) == 0 {
		return nil
	}
	// As in queueSettlements, a free key is one whose lease ended long ago.
	_, err := tx.Exec(ctx, `update reprise.dedupe set message = null, claim = 1, lease_until = 'epoch' where key = any($1)`, freed)
	return err
}

// newMessageIDs also returns the database's time, unless n is 0.
func newMessageIDs(ctx context.Context, tx pgx.Tx, n int) (ids []int64, now time.Time, err error) {
	if n > 0 {
		err = tx.QueryRow(ctx, `select array(select nextval('reprise.message_ids') from generate_series(1, $1::int)), now()`, n).
			Scan(&ids, &now)
	}
	return ids, now, err
}

type numberedFailure struct {
	id int64
	Outcome
}

// storeFailures writes the messages' contents, and returns the moves that put them in the ledger.
func storeFailures(ctx context.Context, tx pgx.Tx, now time.Time, failures []numberedFailure) ([]*move, error) {
	moves := column(failures, func(f numberedFailure) *move {
		// The move gets an entry of its own, because the caller may record the outcome again after an error.
		entry := f.Entry
		entry.ID, entry.Size, entry.Generation = f.id, int32(len(f.Message.Body)), 1
		m := outcomeMove(&entry, f.Result, f.Verdict)
		m.needsCohort = true
		m.arrival = &arrival{topic: f.Message.Topic, tag: f.Message.Tag, now: now}
		if m.to.State == lifecycle.Parked {
			m.arrival.firstParkedAt, m.arrival.parkedAt = now, now
		}
		return m
	})
	return moves, insertRecords(ctx, tx, column(failures, func(f numberedFailure) newRecord {
		return newRecord{f.id, &f.Message, f.Key, now}
	}))
}
