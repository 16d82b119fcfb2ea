package api

import (
	"context"
	"encoding/hex"
	"net/http"
	"slices"

	"github.com/danielgtaylor/huma/v2"

	"github.com/reprise-mq/reprise/internal/cause"
	"github.com/reprise-mq/reprise/internal/intake/source"
	"github.com/reprise-mq/reprise/internal/store"
	"github.com/reprise-mq/reprise/internal/wire"
)

// maxReportedError leaves room for a long chain of exceptions, whose innermost makes the cause.
const maxReportedError = 64 << 10

func (s *Server) registerErrorReports() {
	op := huma.Operation{OperationID: "report-errors", Method: http.MethodPost, Path: "/errors",
		Summary: "Say why consumers failed messages that they left to the broker", DefaultStatus: http.StatusAccepted}
	register(s, wire.RoleIngest, op, s.reportErrors)
}

// reportErrors drops, for a caller who is limited to some routes, the reports about groups that those do not drain.
func (s *Server) reportErrors(ctx context.Context, in *struct{ Body wire.ErrorReports }) (*reply[wire.Count], error) {
	reports := make([]store.ErrorReport, len(in.Body.Errors))
	for i, r := range in.Body.Errors {
		reports[i] = store.ErrorReport{ReportKey: store.ReportKey{Group: r.Group, MessageID: r.MessageID},
			Error: cause.Shorten(r.Error, maxReportedError)}
		digest, _ := hex.DecodeString(r.BodySHA256) // The schema has checked it.
		copy(reports[i].Content[:], digest)
	}
	if store.IsScoped(ctx) {
		routes, err := s.store.Routes(ctx)
		if err != nil {
			return nil, err
		}
		reports = slices.DeleteFunc(reports, func(report store.ErrorReport) bool {
			return !slices.ContainsFunc(routes, func(r store.Route) bool { return source.DrainedBy(r.Spec, report.Group) })
		})
	}
	return respond(wire.Count{Count: int64(len(reports))}, s.options.Engine.Intake.Explain(ctx, reports))
}
