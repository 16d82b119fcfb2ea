package target

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"golang.org/x/net/http/httpguts"

	"github.com/reprise-mq/reprise"
)

const (
	// defaultHeaderBytes is what Tomcat takes for all headers together, and nginx and Apache for one.
	defaultHeaderBytes = 8 << 10
	// proxyHeaderBytes is left free for the headers that proxies add on the way.
	proxyHeaderBytes = 512
)

// headWriter writes the head of each request: its line and headers, as in HTTP/1.1.
type headWriter struct {
	// start is what every head begins with.
	start []byte
	// configured are the user's headers, by canonical name.
	configured map[string]string
	signer     *webhooks.Webhook
	limit      int
	// secrets are those in start.
	secrets []string
}

func newHeadWriter(address *url.URL, config HTTPConfig) (*headWriter, error) {
	w := &headWriter{
		configured: map[string]string{},
		limit:      cmp.Or(config.MaxHeaderBytes, defaultHeaderBytes) - proxyHeaderBytes,
	}
	for name, value := range config.Headers {
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return nil, fmt.Errorf("header %q has a character that HTTP does not allow in its name or value", name)
		}
		w.configured[http.CanonicalHeaderKey(name)] = value
	}
	// Only Reprise knows where the body ends.
	delete(w.configured, "Content-Length")
	delete(w.configured, "Transfer-Encoding")

	host, err := httpguts.PunycodeHostPort(address.Host)
	if err != nil {
		return nil, errors.New("the url's host is not a valid name")
	}
	fixed := map[string]string{"Host": host, "User-Agent": "reprise", "Ce-Specversion": "1.0", "Ce-Type": "reprise.message"}
	if address.User != nil {
		password, _ := address.User.Password()
		w.secrets = []string{password}
		fixed["Authorization"] = "Basic " + base64.StdEncoding.EncodeToString([]byte(address.User.Username()+":"+password))
	}
	maps.Copy(fixed, w.configured)
	if _, given := fixed["Authorization"]; given && config.Auth != nil {
		return nil, errors.New("auth sets the Authorization header: remove that header, or the user and password in the url")
	}
	w.secrets = append(w.secrets, secretsIn(fixed)...)
	for name, values := range address.Query() {
		w.secrets = append(w.secrets, secretsIn(map[string]string{name: values[0]})...)
	}
	w.start = fmt.Appendf(nil, "POST %s HTTP/1.1\r\n", address.RequestURI())
	for _, name := range slices.Sorted(maps.Keys(fixed)) {
		w.start = fmt.Appendf(w.start, "%s: %s\r\n", name, fixed[name])
	}

	if config.Secret != "" {
		if w.signer, err = webhooks.NewWebhook(config.Secret); err != nil {
			return nil, errors.New(`the secret must be base64, optionally after "whsec_": ` +
				`make one with "openssl rand -base64 32"`)
		}
	}
	return w, nil
}

// write presents a message as a CloudEvent in binary mode, and adds what RocketMQ knows of it, as far as that fits.
// proof has the credential's headers, if there is one.
func (w *headWriter) write(to []byte, d *Delivery, proof http.Header) ([]byte, error) {
	head := append(to, w.start...)
	for name, values := range proof {
		head = w.add(head, name, []byte(values[0]))
	}
	head, err := w.appendDelivery(head, d)
	if err != nil {
		return nil, err
	}
	whole, room := w.appendMessage(head, d.Message), w.room(head)
	if len(whole)-len(head) <= room {
		return append(whole, "\r\n"...), nil
	}
	part, omitted := abridge(d.Message, room)
	head = w.add(w.appendMessage(head, part), "Reprise-Omitted", []byte(omitted.Encode()))
	if d.Record != 0 {
		head = w.add(head, "Reprise-Record", strconv.AppendInt(nil, d.Record, 10))
	}
	return append(head, "\r\n"...), nil
}

// leastRoom keeps long configured headers from crowding out the message's own.
const leastRoom = 1 << 10

// room is what the message's own headers may add to head.
func (w *headWriter) room(head []byte) int { return max(w.limit-len(head), leastRoom) }

// appendDelivery adds the headers whose size does not depend on the producer.
func (w *headWriter) appendDelivery(head []byte, d *Delivery) ([]byte, error) {
	m, scratch := d.Message, make([]byte, 0, 128)
	head = w.add(head, "Content-Length", strconv.AppendInt(scratch, int64(len(m.Body)), 10))
	head = w.add(head, "Content-Type", append(scratch, contentType(m.Body)...))
	head = w.add(head, "Ce-Source", percentEncode(append(scratch, "/routes/"...), m.Route))
	if !m.BornAt.IsZero() {
		head = w.add(head, "Ce-Time", m.BornAt.UTC().AppendFormat(scratch, time.RFC3339Nano))
	}
	head = w.add(head, "Idempotency-Key", percentEncode(scratch, m.IdempotencyKey))
	head = w.add(head, "Reprise-Attempt", strconv.AppendInt(scratch, int64(m.Attempt), 10))
	if w.signer == nil {
		return head, nil
	}
	now := time.Now()
	signature, err := w.signer.Sign(m.IdempotencyKey, now, m.Body)
	head = w.add(head, "Webhook-Id", percentEncode(scratch, m.IdempotencyKey))
	head = w.add(head, "Webhook-Timestamp", strconv.AppendInt(scratch, now.Unix(), 10))
	return w.add(head, "Webhook-Signature", append(scratch, signature...)), err
}

// appendMessage adds the headers that a producer can make as long as it likes.
func (w *headWriter) appendMessage(head []byte, m *reprise.Message) []byte {
	scratch := make([]byte, 0, 256)
	head = w.add(head, "Ce-Id", percentEncode(scratch, m.ID))
	head = w.add(head, "Reprise-Topic", percentEncode(scratch, m.Topic))
	head = w.add(head, "Reprise-Tag", percentEncode(scratch, m.Tag))
	keys := scratch
	for _, key := range m.Keys {
		keys = appendKey(keys, key)
	}
	head = w.add(head, "Reprise-Keys", bytes.TrimSuffix(keys, []byte(" ")))
	properties := scratch
	for name, value := range m.Properties {
		properties = appendProperty(properties, name, value)
		if header := traceHeader(name); header != "" && httpguts.ValidHeaderFieldValue(value) {
			head = w.add(head, header, []byte(value))
		}
	}
	return w.add(head, "Reprise-Properties", bytes.TrimSuffix(properties, []byte("&")))
}

// add appends a header, unless it has no value or the user has configured one of that name.
func (w *headWriter) add(head []byte, name string, value []byte) []byte {
	if _, replaced := w.configured[name]; replaced || len(value) == 0 {
		return head
	}
	head = append(append(head, name...), ": "...)
	return append(append(head, value...), "\r\n"...)
}

func appendKey(to []byte, key string) []byte { return append(percentEncode(to, key), ' ') }

func appendProperty(to []byte, name, value string) []byte {
	to = append(append(to, url.QueryEscape(name)...), '=')
	return append(append(to, url.QueryEscape(value)...), '&')
}

// traceHeader names the header that a property is also sent as, if there is one.
func traceHeader(property string) string {
	switch property {
	case "traceparent":
		return "Traceparent"
	case "tracestate":
		return "Tracestate"
	}
	return ""
}

// contentType lets a framework parse a body that is bracketed like JSON. RocketMQ records no type.
func contentType(body []byte) string {
	body = bytes.TrimSpace(body)
	if len(body) >= 2 {
		if first, last := body[0], body[len(body)-1]; first == '{' && last == '}' || first == '[' && last == ']' {
			return "application/json"
		}
	}
	return "application/octet-stream"
}

// percentEncode escapes what the CloudEvents HTTP binding asks: space, quote, percent and all but printable ASCII.
func percentEncode(to []byte, text string) []byte {
	const digits = "0123456789ABCDEF"
	for _, b := range []byte(text) {
		if b <= ' ' || b > '~' || b == '"' || b == '%' {
			to = append(to, '%', digits[b>>4], digits[b&15])
		} else {
			to = append(to, b)
		}
	}
	return to
}
