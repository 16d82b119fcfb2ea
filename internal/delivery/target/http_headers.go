package target

import (
	"bytes"
	"fmt"
	"strconv"
	"time"

	"github.com/valyala/fasthttp"
	"golang.org/x/net/http/httpguts"

	"github.com/reprise-mq/reprise"
)

// describe presents m as a CloudEvent in binary mode, and adds what RocketMQ knows of it.
func (t *httpTarget) describe(h *fasthttp.RequestHeader, m *reprise.Message) error {
	// Every name here is canonical already.
	h.DisableNormalizing()
	scratch := make([]byte, 0, 512)
	set := func(name string, value []byte) {
		if len(value) > 0 {
			h.SetBytesV(name, value)
		}
	}
	h.SetContentType(contentType(m.Body))
	h.Set("Ce-Specversion", "1.0")
	h.Set("Ce-Type", "reprise.message")
	set("Ce-Source", append(append(scratch, "/routes/"...), m.Route...))
	set("Ce-Id", percentEncode(scratch, m.ID))
	if !m.BornAt.IsZero() {
		set("Ce-Time", m.BornAt.UTC().AppendFormat(scratch, time.RFC3339Nano))
	}
	h.Set("Idempotency-Key", m.IdempotencyKey)
	set("Reprise-Attempt", strconv.AppendInt(scratch, int64(m.Attempt), 10))
	set("Reprise-Topic", percentEncode(scratch, m.Topic))
	set("Reprise-Tag", percentEncode(scratch, m.Tag))
	keys := scratch
	for _, key := range m.Keys {
		keys = append(percentEncode(keys, key), ' ')
	}
	set("Reprise-Keys", keys[:max(len(keys)-1, 0)])

	properties := fasthttp.AcquireArgs()
	defer fasthttp.ReleaseArgs(properties)
	for name, value := range m.Properties {
		properties.Add(name, value)
		if (name == "traceparent" || name == "tracestate") && httpguts.ValidHeaderFieldValue(value) {
			h.Set(name, value)
		}
	}
	set("Reprise-Properties", properties.AppendBytes(scratch))

	if t.signer != nil {
		now := time.Now()
		signature, err := t.signer.Sign(m.IdempotencyKey, now, m.Body)
		if err != nil {
			return err
		}
		h.Set("Webhook-Id", m.IdempotencyKey)
		set("Webhook-Timestamp", strconv.AppendInt(scratch, now.Unix(), 10))
		h.Set("Webhook-Signature", signature)
	}
	for name, value := range t.headers {
		h.Set(name, value)
	}
	return nil
}

// contentType lets a framework parse a body that is bracketed like JSON. RocketMQ records no type.
func contentType(body []byte) string {
	if body = bytes.TrimSpace(body); len(body) >= 2 {
		if first, last := body[0], body[len(body)-1]; first == '{' && last == '}' || first == '[' && last == ']' {
			return "application/json"
		}
	}
	return "application/octet-stream"
}

// percentEncode escapes what the CloudEvents HTTP binding asks: space, quote, percent and all but printable ASCII.
func percentEncode(to []byte, text string) []byte {
	for _, b := range []byte(text) {
		if b <= ' ' || b > '~' || b == '"' || b == '%' {
			to = fmt.Appendf(to, "%%%02X", b)
		} else {
			to = append(to, b)
		}
	}
	return to
}
