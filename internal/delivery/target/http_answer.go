package target

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/valyala/fasthttp"
	"golang.org/x/net/html/charset"
)

const (
	maxAnswerHeaders = 32 << 10
	// maxSuccessBody is large because a failure may be reported in the last field of a 2xx.
	maxSuccessBody = 16 << 20
	maxErrorBody   = 256 << 10
)

var errTooLong = fmt.Errorf("it is over %d MiB", maxSuccessBody>>20)

// answer is a response whose status and headers have arrived in full.
type answer struct {
	status                                   int
	contentType, contentEncoding, retryAfter string
	// functionError is the header by which AWS Lambda or Alibaba Function Compute says that the function failed.
	functionError string
	// awsError is what kind of refusal AWS says that a 403 is.
	awsError string
	// secrets are those that the request carried.
	secrets []string
	body    []byte
	// cut says why body is only the start of what the server meant to send: errTooLong or the connection's error.
	cut error
}

// readAnswer reads a body of the given length, or to its end if length is negative.
func readAnswer(status int, header func(name string) string, body io.Reader, length int64) answer {
	a := answer{status: status, retryAfter: header("Retry-After")}
	for _, name := range [...]string{"X-Amz-Function-Error", "X-Fc-Error-Type"} {
		if value := header(name); value != "" {
			a.functionError = name + " is " + value
		}
	}
	if status == http.StatusForbidden {
		a.awsError = header("X-Amzn-Errortype")
	}
	if length == 0 || status < 200 {
		return a
	}
	a.contentType, a.contentEncoding = header("Content-Type"), header("Content-Encoding")
	limit := int64(maxErrorBody)
	if status/100 == 2 {
		limit = maxSuccessBody
	}
	if length > 0 {
		a.body = make([]byte, min(length, limit+1))
		n, err := io.ReadFull(body, a.body)
		a.body, a.cut = a.body[:n], err
	} else {
		a.body, a.cut = io.ReadAll(io.LimitReader(body, limit+1))
	}
	if int64(len(a.body)) > limit {
		a.cut = errTooLong
	}
	return a
}

// text is the body, decompressed and in UTF-8, without a byte order mark or space around it.
func (a answer) text() ([]byte, error) {
	text := a.body
	if len(text) == 0 {
		return nil, nil
	}
	// Reprise asks for no compression, but some servers compress anyway.
	switch coding := strings.TrimPrefix(strings.ToLower(a.contentEncoding), "x-"); coding {
	case "gzip", "deflate", "br", "zstd":
		var packed fasthttp.Response
		packed.Header.SetContentEncoding(coding)
		packed.SetBodyRaw(text)
		var err error
		if text, err = packed.BodyUncompressedWithLimit(maxSuccessBody); errors.Is(err, fasthttp.ErrBodyTooLarge) {
			return nil, errTooLong
		} else if err != nil {
			return nil, fmt.Errorf("it is not valid %s", coding)
		}
	case "", "identity":
	default:
		// Some servers name a character set here, and send plain text.
		if !utf8.Valid(text) {
			return nil, fmt.Errorf("its Content-Encoding %q is unknown", coding)
		}
	}
	if !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
		if encoding, _, certain := charset.DetermineEncoding(text, a.contentType); certain {
			text, _ = encoding.NewDecoder().Bytes(text) // Decoders replace what they cannot read.
		}
	}
	return bytes.TrimSpace(bytes.TrimLeft(text, "\uFEFF")), nil
}
