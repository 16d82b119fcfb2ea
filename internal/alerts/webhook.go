package alerts

import (
	"bytes"
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/reprise-mq/reprise/internal/cause"
	"github.com/reprise-mq/reprise/internal/view"
)

const (
	requestTimeout = 10 * time.Second
	maxAnswerBytes = 64 << 10
	maxErrorBytes  = 300
)

// A redirect would turn the POST into a GET, and its answer would pass for a delivery.
var httpClient = &http.Client{
	Timeout:       requestTimeout,
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

type genericPayload struct {
	Text       string       `json:"text"`
	ConsoleURL string       `json:"console_url,omitempty"`
	Alerts     []view.Alert `json:"alerts"`
}

type slackPayload struct {
	Text        string `json:"text"`
	Markup      bool   `json:"mrkdwn"`
	UnfurlLinks bool   `json:"unfurl_links"`
	UnfurlMedia bool   `json:"unfurl_media"`
}

// robotPayload is both DingTalk's and WeCom's.
type robotPayload struct {
	Type string `json:"msgtype"`
	Text struct {
		Content string `json:"content"`
	} `json:"text"`
}

type feishuPayload struct {
	Timestamp string `json:"timestamp,omitempty"`
	Sign      string `json:"sign,omitempty"`
	Type      string `json:"msg_type"`
	Content   struct {
		Text string `json:"text"`
	} `json:"content"`
}

// send makes one request. Its error holds neither the URL nor the secret.
func (w Webhook) send(ctx context.Context, alerts []view.Alert, link string) error {
	address, err := url.Parse(w.URL)
	if err != nil {
		return errors.New("the URL cannot be read")
	}
	if err = w.post(ctx, alerts, link); err == nil {
		return nil
	}
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	return errors.New(cause.Shorten(redact(err.Error(), address, w.Secret), maxErrorBytes))
}

// redact removes every part of an address that could be its credential, since an answer may quote it.
func redact(text string, address *url.URL, secret string) string {
	const shortestCredential = 6
	parts := []string{secret, address.Hostname(), path.Base(address.Path)}
	for _, values := range address.Query() {
		parts = append(parts, values...)
	}
	for _, part := range parts {
		if len(part) >= shortestCredential {
			text = strings.ReplaceAll(text, part, "<hidden>")
		}
	}
	return text
}

func (w Webhook) post(ctx context.Context, alerts []view.Alert, link string) error {
	request, err := w.request(ctx, alerts, link, time.Now())
	if err != nil {
		return err
	}
	response, err := httpClient.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	answer, err := io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes))
	if err != nil {
		return err
	}
	return w.Format.verdict(response.StatusCode, answer)
}

func (w Webhook) request(ctx context.Context, alerts []view.Alert, link string, now time.Time) (*http.Request, error) {
	text := digest(alerts, link)
	var payload any
	switch w.Format {
	case Generic:
		payload = genericPayload{text, link, alerts}
	case Slack:
		payload = slackPayload{Text: strings.ReplaceAll(text, "&", "&amp;")}
	case DingTalk, WeCom:
		robot := robotPayload{Type: "text"}
		robot.Text.Content = text
		payload = robot
	case Feishu:
		feishu := feishuPayload{Type: "text"}
		feishu.Content.Text = text
		if w.Secret != "" {
			// What DingTalk signs, Feishu takes as the key for signing nothing.
			feishu.Timestamp = strconv.FormatInt(now.Unix(), 10)
			feishu.Sign = sign(feishu.Timestamp+"\n"+w.Secret, "")
		}
		payload = feishu
	}
	body, err := json.Marshal(payload)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, w.URL, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json; charset=utf-8")
	switch {
	case w.Secret == "":
	case w.Format == DingTalk:
		query, timestamp := request.URL.Query(), strconv.FormatInt(now.UnixMilli(), 10)
		query.Set("timestamp", timestamp)
		query.Set("sign", sign(w.Secret, timestamp+"\n"+w.Secret))
		request.URL.RawQuery = query.Encode()
	case w.Format == Generic:
		id := fmt.Sprintf("alerts-%d-%d", alerts[0].ID, alerts[len(alerts)-1].ID)
		err = signStandard(request.Header, w.Secret, id, now, body)
	}
	return request, err
}

func signStandard(header http.Header, secret, id string, now time.Time, body []byte) error {
	signer, err := webhooks.NewWebhook(secret)
	if err != nil {
		return err
	}
	signature, err := signer.Sign(id, now, body)
	header.Set(webhooks.HeaderWebhookID, id)
	header.Set(webhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	header.Set(webhooks.HeaderWebhookSignature, signature)
	return err
}

func sign(key, message string) string {
	mac := hmac.New(sha256.New, []byte(key))
	mac.Write([]byte(message))
	return base64.StdEncoding.EncodeToString(mac.Sum(nil))
}

// errorWord matches what Slack answers with, such as channel_is_archived.
var errorWord = regexp.MustCompile(`^[a-z_]+$`)

// feishuRefusals are its codes for a request in another format. Other servers use "code" for successes too.
var feishuRefusals = []int{9499, 19002}

// verdict reads an answer. DingTalk, Feishu and WeCom report most failures inside a 200.
func (f Format) verdict(status int, answer []byte) error {
	var fields struct {
		ErrCode *int   `json:"errcode"`
		ErrMsg  string `json:"errmsg"`
		Code    *int   `json:"code"`
		Msg     string `json:"msg"`
	}
	coded := f == DingTalk || f == Feishu || f == WeCom
	readable := json.Unmarshal(answer, &fields) == nil
	code := cmp.Or(fields.ErrCode, fields.Code)
	// A robot may be behind a URL that does not show it.
	robotRefused := fields.ErrCode != nil && *fields.ErrCode != http.StatusOK ||
		fields.Code != nil && slices.Contains(feishuRefusals, *fields.Code)
	switch {
	case readable && code != nil && *code != 0 && (coded || robotRefused):
		return fmt.Errorf("error %d: %s", *code, cmp.Or(fields.ErrMsg, fields.Msg))
	case status/100 != 2 && errorWord.Match(answer):
		return fmt.Errorf("HTTP %d: %s", status, answer)
	case status/100 != 2:
		return fmt.Errorf("HTTP %d", status)
	case coded && (!readable || code == nil):
		return fmt.Errorf("HTTP %d, but not with an answer of %s's: check url and format", status, f)
	}
	return nil
}
