package intake

import (
	"context"
	"crypto/sha256"

	"github.com/google/uuid"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/store"
)

// ErrorReportOf is a report that a group failed m.
func ErrorReportOf(group string, m *reprise.Message, errorText string) store.ErrorReport {
	digest := sha256.Sum256(m.Body)
	return store.ErrorReport{ReportKey: store.ReportKey{Group: group, MessageID: m.ID},
		Content: uuid.UUID(digest[:16]), Error: errorText}
}

// Explain takes consumers' word on why they failed messages. Each report becomes the
// error of its message's dead letter, now or when that arrives.
func (in *Intake) Explain(ctx context.Context, reports []store.ErrorReport) error {
	if len(reports) == 0 {
		return nil
	}
	if err := in.store.SaveErrorReports(ctx, reports); err != nil {
		return err
	}
	return in.JoinReports(ctx, reports)
}

// FillInErrors gives the reports about messages that are not stored yet the errors that consumers have sent for them.
// That spares most dead letters a second write.
func (in *Intake) FillInErrors(ctx context.Context, about []store.ErrorReport) error {
	return in.store.FillInErrors(ctx, about)
}

// JoinReports follows the commit of the dead letters that the reports are about.
func (in *Intake) JoinReports(ctx context.Context, about []store.ErrorReport) error {
	keys := make([]store.ReportKey, len(about))
	for i, report := range about {
		keys[i] = report.ReportKey
	}
	return in.store.JoinErrorReports(ctx, keys, in.causes.Of)
}
