package api

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/intake"
	"github.com/reprise-mq/reprise/internal/wire"
)

var (
	errShape   = errors.New(`send one JSON object, {"messages": [{"id": "...", "body": "..."}]}`)
	errNotUTF8 = errors.New("it is not UTF-8: send other bytes as body_base64")
)

// lenient keeps what encoding/json allows. The decoder is its successor, which reads each byte once and not twice.
var lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true),
	json.MatchCaseInsensitiveNames(true), jsonv1.ParseBytesWithLooseRFC4648(true), json.RejectUnknownMembers(true))

// readFailures decodes a wire.IntakeRequest one message at a time, so that the
// request is never in memory twice and an error can say which message is at fault.
func readFailures(body io.Reader, share *entryShare) ([]intake.Failure, error) {
	// The decoder would change a body by replacing what is not UTF-8.
	text := transform.NewReader(transform.NewReader(body, unicode.BOMOverride(transform.Nop)), encoding.UTF8Validator)
	decoder := jsontext.NewDecoder(text, lenient)
	if err := expect(decoder, "{", "messages", "["); err != nil {
		return nil, unreadable("the request", err)
	}
	var failures []intake.Failure
	for decoder.PeekKind() != ']' {
		if len(failures) == wire.MaxIntakeMessages {
			return nil, problem(http.StatusRequestEntityTooLarge,
				"the request has over %d messages: send it in smaller parts", wire.MaxIntakeMessages)
		}
		failure, err := readFailure(decoder)
		if err != nil {
			return nil, unreadable(fmt.Sprintf("messages[%d]", len(failures)), err)
		}
		if err := share.take(&failure.Message); err != nil {
			return nil, err
		}
		failures = append(failures, failure)
	}
	if err := expect(decoder, "]", "}"); err != nil {
		return nil, unreadable("the request", err)
	}
	if _, err := decoder.ReadToken(); !errors.Is(err, io.EOF) {
		return nil, unreadable("the request", errors.Join(err, fmt.Errorf("there is more after its end: %w", errShape)))
	}
	return failures, nil
}

func expect(decoder *jsontext.Decoder, tokens ...string) error {
	for _, want := range tokens {
		got, err := decoder.ReadToken()
		if err != nil {
			return err
		}
		if got.String() != want || (got.Kind() == '"') != (want == "messages") {
			return fmt.Errorf("found %.100q where %q belongs: %w", got.String(), want, errShape)
		}
	}
	return nil
}

// bounded is a message's keys or properties. It refuses too many of them before they take up memory.
type bounded[T any] struct{ value T }

func (b *bounded[T]) UnmarshalJSON(data []byte) error {
	// Each comma stands for at least one byte as checkSize counts them.
	if bytes.Count(data, []byte(",")) > wire.MaxHeaderBytes {
		return problem(http.StatusRequestEntityTooLarge, "the keys and properties are over the limit of %d bytes",
			wire.MaxHeaderBytes)
	}
	return json.Unmarshal(data, &b.value, lenient)
}

func readFailure(decoder *jsontext.Decoder) (intake.Failure, error) {
	var in struct {
		wire.IntakeMessage
		Keys       bounded[[]string]          `json:"keys"`
		Properties bounded[map[string]string] `json:"properties"`
	}
	if err := json.UnmarshalDecode(decoder, &in); err != nil {
		return intake.Failure{}, err
	}
	m := reprise.Message{ID: in.ID, Topic: in.Topic, Tag: in.Tag, Keys: in.Keys.value, Properties: in.Properties.value,
		Body: in.BodyBase64}
	switch {
	case in.ID == "":
		return intake.Failure{}, errors.New(`it has no "id", which is what tells a message sent twice from two that are alike`)
	case in.Body != "" && len(in.BodyBase64) > 0:
		return intake.Failure{}, errors.New("give body or body_base64, not both")
	case in.Body != "":
		m.Body = []byte(in.Body)
	}
	return intake.Failure{Message: m, Error: in.Error}, checkSize(&m, wire.MaxBodyBytes)
}

// unreadable says in the request's own terms what is wrong with a part of it.
func unreadable(part string, err error) error {
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return err
	}
	status, detail := http.StatusUnprocessableEntity, err.Error()
	if known, ok := errors.AsType[*wire.Problem](err); ok {
		status, detail = known.Status, known.Error()
	} else if corrupt, ok := errors.AsType[base64.CorruptInputError](err); ok {
		detail = "body_base64 is not padded, standard base64: " + corrupt.Error()
	} else if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		status, detail = http.StatusBadRequest, fmt.Sprintf("it is not JSON: %v", syntax.Err)
	} else if mismatch, ok := errors.AsType[*json.SemanticError](err); ok {
		detail = describeMismatch(mismatch)
	}
	switch {
	case errors.Is(err, encoding.ErrInvalidUTF8):
		status, detail = http.StatusBadRequest, errNotUTF8.Error()
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		status, detail = http.StatusBadRequest, "it ends early: "+errShape.Error()
	case errors.Is(err, os.ErrDeadlineExceeded):
		status, detail = http.StatusRequestTimeout, "it took too long to arrive"
	}
	return problem(status, "nothing was stored, because of %s: %s", part, detail)
}

var kindNames = map[jsontext.Kind]string{'{': "object", '[': "array", '"': "string", '0': "number", 't': "bool", 'f': "bool"}

func describeMismatch(mismatch *json.SemanticError) string {
	// The path is "messages", an index, and then the field.
	field := "it"
	if path := slices.Collect(mismatch.JSONPointer.Tokens()); len(path) > 2 {
		field = path[2]
	}
	if errors.Is(mismatch, json.ErrUnknownName) {
		return fmt.Sprintf("unknown field %.100q", field)
	}
	return fmt.Sprintf("%s holds a JSON %s; a message is an object of strings, with keys a list of strings "+
		"and properties an object of strings", field, kindNames[mismatch.JSONKind])
}
