package alerts

import (
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/internal/view"
)

func requestOf(t *testing.T, w Webhook, now time.Time, summary string) (*http.Request, string) {
	t.Helper()
	w.URL = "http://127.0.0.1/hook?access_token=abc"
	require.NoError(t, w.Validate())
	request, err := w.request(t.Context(), []view.Alert{{ID: 7, Kind: view.AlertSurge, Route: "orders", Summary: summary, At: now.UTC()}}, "", now)
	require.NoError(t, err)
	body, err := io.ReadAll(request.Body)
	require.NoError(t, err)
	return request, string(body)
}

// The signatures were computed with openssl.
func TestEachServiceGetsItsFormatAndSignature(t *testing.T) {
	at := time.Unix(1599360473, 0)
	_, body := requestOf(t, Webhook{Format: Slack}, at, "a & b")
	require.JSONEq(t, `{"text": "[Reprise] a &amp; b", "mrkdwn": false, "unfurl_links": false, "unfurl_media": false}`, body)

	_, body = requestOf(t, Webhook{Format: WeCom}, at, "超时")
	require.JSONEq(t, `{"msgtype": "text", "text": {"content": "[Reprise] 超时"}}`, body)

	request, body := requestOf(t, Webhook{Format: DingTalk, Secret: "demo"}, at, "x")
	require.JSONEq(t, `{"msgtype": "text", "text": {"content": "[Reprise] x"}}`, body)
	require.Equal(t, "access_token=abc&sign=eblRZvilBzXa6Ce18IeBM4pMy1rYNWKicaCg6VMwQe0%3D&timestamp=1599360473000", request.URL.RawQuery)

	_, body = requestOf(t, Webhook{Format: Feishu, Secret: "demo"}, at, "x")
	require.JSONEq(t, `{"timestamp": "1599360473", "sign": "l1N0gAcBjdwBvGm1xMjOF0XSyaLRpR7tuO5dHfhAYc8=", "msg_type": "text", "content": {"text": "[Reprise] x"}}`, body)

	const secret = "whsec_c2VjcmV0IG9mIGEgdGVzdA=="
	request, body = requestOf(t, Webhook{Format: Generic, Secret: secret}, time.Now(), "<id>")
	require.Contains(t, body, `"kind":"dlq_surge","route":"orders","summary":"\u003cid\u003e"`)
	verifier, err := webhooks.NewWebhook(secret)
	require.NoError(t, err)
	require.NoError(t, verifier.Verify([]byte(body), request.Header))
}

func TestAnErrorCannotMentionAnyone(t *testing.T) {
	text := digest([]view.Alert{{Summary: `<!channel> @all <at user_id="all"></at> <@U1> [pay here](http://127.0.0.1/)`}}, "")
	require.False(t, strings.ContainsAny(text, "<>@"), text)
	require.NotContains(t, text, "](")
}

func TestManyAlertsFitOneChatMessage(t *testing.T) {
	link := "http://127.0.0.1/" + strings.Repeat("x", maxLinkBytes-17)
	for _, length := range []int{1, 50, 5000} {
		text := digest(slices.Repeat([]view.Alert{{Summary: strings.Repeat("超<", length)}}, maxPerRequest), link)
		require.LessOrEqual(t, len(text), 2048)
		require.True(t, utf8.ValidString(text))
		require.Regexp(t, `^\[Reprise\] 超(?s:.*)and \d+ more.*\n`+link+`$`, text)
	}
}

func TestOnlyAServicesOwnYesCountsAsDelivered(t *testing.T) {
	const token = "t0ken-in-the-url"
	for _, test := range []struct {
		format       Format
		status       int
		answer, want string
	}{
		{Generic, 204, "", ""},
		{Generic, 200, `{"code": 200}`, ""},
		{Generic, 302, "", "HTTP 302"},
		{Generic, 404, "no page at /hook/" + token, "HTTP 404"},
		{Slack, 200, "ok", ""},
		{Slack, 410, "channel_is_archived", "HTTP 410: channel_is_archived"},
		{DingTalk, 200, `{"errcode": 0, "errmsg": "ok"}`, ""},
		{DingTalk, 200, `{"errcode": 310000, "errmsg": "sign not match"}`, "error 310000: sign not match"},
		{WeCom, 200, `{"errcode": 93000, "errmsg": "invalid key ` + token + `"}`, "error 93000: invalid key <hidden>"},
		{WeCom, 200, `<html>sign in</html>`, "HTTP 200, but not with an answer of wecom's: check url and format"},
		{Feishu, 200, `{"StatusCode": 0, "code": 0, "data": {}, "msg": "success"}`, ""},
		{Feishu, 200, `{"code": 19024, "msg": "Key Words Not Found"}`, "error 19024: Key Words Not Found"},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(test.status)
			_, _ = io.WriteString(w, test.answer)
		}))
		webhook := Webhook{Format: test.format, URL: server.URL + "/hook/" + token}
		if err := webhook.send(t.Context(), []view.Alert{{}}, ""); test.want == "" {
			require.NoError(t, err, test.answer)
		} else {
			require.EqualError(t, err, test.want)
		}
		server.Close()
	}
}

func TestABrokenConnectionDoesNotRevealTheURL(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer server.Close()
	err := Webhook{Format: DingTalk, URL: server.URL + "/robot/send?access_token=abc", Secret: "demo"}.send(t.Context(), []view.Alert{{}}, "")
	require.EqualError(t, err, "EOF")
}

func TestSettingsThatCannotWorkAreRefused(t *testing.T) {
	const address = "http://127.0.0.1/hook"
	for want, config := range map[string]Config{
		"use generic, slack":  {Webhooks: []Webhook{{Format: "teams", URL: address}}},
		"remove secret":       {Webhooks: []Webhook{{Format: WeCom, URL: address, Secret: "s"}}},
		"must be base64":      {Webhooks: []Webhook{{URL: address, Secret: "not base64!"}}},
		"must start with":     {Webhooks: []Webhook{{URL: "127.0.0.1/hook"}}},
		"its own name":        {Webhooks: []Webhook{{URL: address}, {URL: address}}},
		"window must be":      {Surge: Threshold{Window: time.Millisecond}},
		"console_url must be": {ConsoleURL: address + strings.Repeat("x", maxLinkBytes)},
	} {
		require.ErrorContains(t, config.Validate(), want)
	}
}
