package target

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/tidwall/gjson"
	"github.com/valyala/fasthttp"
	"golang.org/x/net/http/httpguts"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/route"
)

// keptAnswer is how much of a refusal's body is stored with the attempt.
const keptAnswer = 2 << 10

// HTTPConfig is an HTTP target's own settings.
type HTTPConfig struct {
	URL string
	// Headers go with every request, and replace Reprise's own of the same name.
	Headers map[string]string
	// Secret, if set, signs requests as Standard Webhooks: "whsec_" and base64.
	Secret string
}

type httpTarget struct {
	client *fasthttp.HostClient
	uri    fasthttp.URI
	// headers are the configured ones, by canonical name.
	headers map[string]string
	signer  *webhooks.Webhook
	unsafe  bool
}

// NewHTTP returns a target that POSTs each body. Its errors never quote the URL, which may hold a secret.
func NewHTTP(config HTTPConfig, spec route.Spec) (Target, error) {
	t := &httpTarget{headers: map[string]string{}, unsafe: spec.UnsafeToRepeat}
	address, err := url.Parse(config.URL)
	if err != nil || address.Scheme != "http" && address.Scheme != "https" || address.Hostname() == "" ||
		t.uri.Parse(nil, []byte(address.Scheme+"://"+address.Host+address.RequestURI())) != nil {
		return nil, errors.New("the url must start with http:// or https:// and name a host")
	}
	if t.client, err = newHTTPClient(address, spec.WithDefaults()); err != nil {
		return nil, err
	}
	if address.User != nil {
		password, _ := address.User.Password()
		t.headers["Authorization"] = "Basic " + base64.StdEncoding.EncodeToString([]byte(address.User.Username()+":"+password))
	}
	for name, value := range config.Headers {
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return nil, fmt.Errorf("header %q has a character that HTTP does not allow in its name or value", name)
		}
		t.headers[http.CanonicalHeaderKey(name)] = value
	}
	if config.Secret != "" {
		if t.signer, err = webhooks.NewWebhook(config.Secret); err != nil {
			return nil, errors.New(`the secret must be base64, optionally after "whsec_": make one with "openssl rand -base64 32"`)
		}
	}
	return t, nil
}

// Deliver heeds ctx's deadline, but not its cancellation.
func (t *httpTarget) Deliver(ctx context.Context, d *Delivery) error {
	request, response := fasthttp.AcquireRequest(), fasthttp.AcquireResponse()
	defer fasthttp.ReleaseRequest(request)
	defer fasthttp.ReleaseResponse(response)
	request.SetURI(&t.uri)
	request.UseHostHeader = true
	request.Header.SetMethod(http.MethodPost)
	request.SetBodyRaw(d.Message.Body)
	if err := t.describe(&request.Header, d.Message); err != nil {
		return err
	}
	if t.unsafe {
		// A kept connection that the server has closed looks just like a crash in mid-delivery.
		request.SetConnectionClose()
	}
	if err := t.send(ctx, request, response); err != nil {
		return noAnswer(err)
	}
	if response.StatusCode()/100 == 2 {
		return nil
	}
	return refusal(response)
}

func noAnswer(err error) error {
	switch {
	case errors.Is(err, errNoConnection):
		return Mark(err, ErrUnreachable)
	case errors.Is(err, fasthttp.ErrTimeout):
		return context.DeadlineExceeded
	case errors.Is(err, fasthttp.ErrConnectionClosed):
		err = errors.New("the connection was closed without an answer")
	}
	return Mark(err, ErrUnreachable, ErrUncertain)
}

func refusal(response *fasthttp.Response) error {
	answer := response.Body()
	err := errors.New(describeAnswer(response.StatusCode(), strings.TrimSpace(string(answer[:min(len(answer), keptAnswer)]))))
	var kinds []error
	switch response.StatusCode() {
	case http.StatusUnprocessableEntity:
		return reprise.Permanent(err)
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		kinds = []error{ErrUnreachable}
	case http.StatusBadGateway, http.StatusGatewayTimeout:
		kinds = []error{ErrUnreachable, ErrUncertain}
	}
	if wait := retryAfter(string(response.Header.Peek("Retry-After"))); wait > 0 {
		kinds = append(kinds, reprise.RetryAfter(wait))
	}
	return Mark(err, kinds...)
}

// describeAnswer puts the gist on the first line, which becomes the cause, and a structured answer below it.
func describeAnswer(status int, answer string) string {
	prefix := "HTTP " + strconv.Itoa(status) + ": "
	if answer != "" && !strings.ContainsAny(answer[:1], "{[<") {
		return prefix + answer
	}
	gist := http.StatusText(status)
	for _, field := range []string{"error.message", "message", "msg", "errmsg", "detail", "error", "errorMessage", "title"} {
		if value := gjson.Get(answer, field); value.Type == gjson.String && value.Str != "" {
			gist = value.Str
			break
		}
	}
	return strings.TrimSpace(prefix + gist + "\n" + answer)
}

func retryAfter(value string) time.Duration {
	if value == "" {
		return 0
	}
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return time.Duration(seconds) * time.Second
	}
	if at, err := http.ParseTime(value); err == nil {
		return time.Until(at)
	}
	return 0
}
