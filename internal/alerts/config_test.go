package alerts

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/internal/view"
)

func TestARobotsURLChoosesItsFormat(t *testing.T) {
	for address, want := range map[string]Format{
		"https://oapi.dingtalk.com/robot/send?access_token=abc":     DingTalk,
		"https://OAPI.DingTalk.com:443/robot/sendBySession":         DingTalk,
		"https://open.feishu.cn/open-apis/bot/v2/hook/abc":          Feishu,
		"https://open.larksuite.com/open-apis/bot/v2/hook/abc":      Feishu,
		"https://qyapi.weixin.qq.com/cgi-bin/webhook/send?key=abc":  WeCom,
		"https://relay.example/dingtalk/robot/send?access_token=ab": DingTalk,
		"https://chat.example/open-apis/bot/v2/hook/abc":            Feishu,
		"https://hooks.example/robot/sender":                        Generic,
	} {
		webhook := Webhook{URL: address}
		require.NoError(t, webhook.Validate(), address)
		require.Equal(t, want, webhook.withDefaults().Format, address)
	}
}

func TestAFormatThatTheRobotWouldNotTakeIsRefused(t *testing.T) {
	err := Webhook{Format: Generic, URL: "https://oapi.dingtalk.com/robot/send?access_token=hidden"}.Validate()
	require.ErrorContains(t, err, "remove format")
	require.NotContains(t, err.Error(), "hidden")
	require.NoError(t, Webhook{Format: Generic, URL: "https://relay.example/robot/send"}.Validate())
}

func TestARobotsRefusalBehindAnUnknownURLIsNoDelivery(t *testing.T) {
	for answer, want := range map[string]string{
		`{"errcode": 40035, "errmsg": "no msgtype"}`:            "error 40035: no msgtype",
		`{"code": 19002, "msg": "params error, msg_type need"}`: "error 19002: params error, msg_type need",
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, answer)
		}))
		require.EqualError(t, Webhook{URL: server.URL}.withDefaults().send(t.Context(), []view.Alert{{}}, ""), want)
		server.Close()
	}
}
