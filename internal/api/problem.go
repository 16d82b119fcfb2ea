package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/reprise-mq/reprise/internal/cause"
	"github.com/reprise-mq/reprise/internal/redrive"
	"github.com/reprise-mq/reprise/internal/store"
	"github.com/reprise-mq/reprise/internal/wire"
)

// maxDetail keeps a problem that quotes the request from being as large as the request.
const maxDetail = 2000

// huma has no setting for its error type other than this variable.
func init() {
	huma.NewError = func(status int, message string, errs ...error) huma.StatusError {
		var details []string
		for _, err := range errs {
			if detail, ok := errors.AsType[*huma.ErrorDetail](err); ok {
				details = append(details, detail.Location+": "+detail.Message)
			} else if err != nil {
				details = append(details, err.Error())
			}
		}
		if len(details) > 0 {
			message = strings.Join(details, "; ")
		}
		return problem(status, "%s", message)
	}
}

// problem is an error that the caller sees as it is.
func problem(status int, format string, args ...any) *wire.Problem {
	return &wire.Problem{Status: status, Title: http.StatusText(status), Detail: cause.Shorten(fmt.Sprintf(format, args...), maxDetail)}
}

// explain turns an error into what the caller should see, and logs what they should not.
func explain(ctx context.Context, err error) *wire.Problem {
	if known, ok := errors.AsType[*wire.Problem](err); ok {
		return known
	}
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return problem(http.StatusRequestEntityTooLarge, "the request is over the limit of %d MiB: send it in smaller parts", tooLarge.Limit>>20)
	}
	switch {
	case errors.Is(err, store.ErrNotFound):
		return problem(http.StatusNotFound, "%v", err)
	case errors.Is(err, store.ErrCursor), errors.Is(err, store.ErrNothingSelected):
		return problem(http.StatusUnprocessableEntity, "%v", err)
	case errors.Is(err, store.ErrEditConflict), errors.Is(err, store.ErrRouteInUse), errors.Is(err, redrive.ErrJobState):
		return problem(http.StatusConflict, "%v", err)
	case ctx.Err() != nil:
		return problem(http.StatusServiceUnavailable, "the request was cancelled")
	case store.Unavailable(err):
		slog.WarnContext(ctx, "request failed", "error", err)
		return problem(http.StatusServiceUnavailable, "Postgres is not available: send the request again later")
	}
	slog.ErrorContext(ctx, "request failed", "error", err)
	return problem(http.StatusInternalServerError, "the request failed: the service's log says why")
}

func writeError(w http.ResponseWriter, r *http.Request, err error) {
	failure := explain(r.Context(), err)
	switch failure.Status {
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", "Bearer")
	case http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", "1")
	}
	writeJSON(w, failure.Status, failure)
}

func writeJSON[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(body) // The caller has gone.
}
