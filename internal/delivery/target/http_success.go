package target

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/tidwall/gjson"
)

// Success says which 2xx answers are successes. By its zero value, all are that arrive whole and report no failure.
type Success struct {
	// Status accepts every 2xx, whatever follows the status.
	Status bool
	// JSON, if set, is the path of a field that must read Equals.
	JSON, Equals string
}

// judge returns nil if a 2xx is evidence of success.
func (s Success) judge(a answer) error {
	if s.Status {
		return nil
	}
	text, undecodable := a.text()
	flaw := cmp.Or(a.cut, undecodable)
	isObject := bytes.HasPrefix(text, []byte("{"))
	if flaw == nil && isObject && endsEarly(text) {
		// Where closing the connection ends the body, nothing else shows that it was cut.
		flaw = io.ErrUnexpectedEOF
	}

	if s.JSON != "" {
		if flaw != nil {
			return unproven(a, flaw)
		}
		if sign := s.mismatch(text); sign != "" {
			return refusal(a, sign)
		}
		return nil
	}
	sign := a.functionError
	if sign == "" && isObject {
		sign = reportedFailure(text)
	}
	switch {
	case sign != "":
		return refusal(a, sign)
	case flaw == nil, errors.Is(flaw, errTooLong) && len(text) > 0 && !isObject:
		// The rest of something other than a JSON object could report nothing.
		return nil
	}
	return unproven(a, flaw)
}

// mismatch says how an answer differs from the one that s asks for, if it does.
func (s Success) mismatch(text []byte) string {
	field := gjson.GetBytes(text, s.JSON)
	number, err := strconv.ParseFloat(s.Equals, 64)
	switch {
	case !gjson.ValidBytes(text):
		// gjson would find the field in a page that only quotes some JSON.
		return "the answer is not JSON"
	case !field.Exists():
		return "the answer has no " + s.JSON
	case field.String() == s.Equals, field.Raw == s.Equals, err == nil && field.Type == gjson.Number && field.Num == number:
		return ""
	}
	return fmt.Sprintf("%s is %.40s, not %s", s.JSON, cmp.Or(field.String(), field.Raw), s.Equals)
}

// reportedFailure returns the top-level field by which a JSON object says that the call failed, if there is one.
func reportedFailure(object []byte) string {
	if code := gjson.GetBytes(object, "code"); code.Type == gjson.Number && 400 <= code.Num && code.Num <= 599 {
		return "code is " + code.Raw
	}
	if gjson.GetBytes(object, "success").Type == gjson.False {
		return "success is false"
	}
	return ""
}

func endsEarly(object []byte) bool {
	if gjson.ValidBytes(object) {
		return false
	}
	err := json.NewDecoder(bytes.NewReader(object)).Decode(new(json.RawMessage))
	return errors.Is(err, io.ErrUnexpectedEOF)
}

// unproven is the error for a 2xx whose body, which might have reported a failure, could not be read.
func unproven(a answer, flaw error) error {
	if timedOut(flaw) {
		return Mark(context.DeadlineExceeded, ErrUncertain)
	}
	const format = "HTTP %d, but the answer cannot be checked for a failure (to go by the status alone, " +
		"set http.success: status): %s"
	if errors.Is(flaw, io.EOF) || errors.Is(flaw, io.ErrUnexpectedEOF) {
		flaw = errors.New("it ends early")
	}
	return Mark(fmt.Errorf(format, a.status, flaw), ErrUncertain)
}
