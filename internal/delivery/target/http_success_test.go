package target_test

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/valyala/fasthttp"
	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/unicode"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/delivery/target"
	"github.com/reprise-mq/reprise/internal/route"
)

// reply is a function's answer. header is "Name: value", or empty.
type reply struct {
	status       int
	header, body string
}

// judged returns what a delivery makes of the reply.
func (r reply) judged(t *testing.T, rule target.Success) error {
	return httpTarget(t, target.HTTPConfig{Success: rule}, route.Spec{}, func(w http.ResponseWriter, _ *http.Request) {
		if name, value, ok := strings.Cut(r.header, ": "); ok {
			w.Header().Set(name, value)
		}
		w.WriteHeader(r.status)
		_, _ = io.WriteString(w, r.body)
	})(reprise.Message{})
}

func summary(err error) string {
	if err == nil {
		return ""
	}
	line, _, _ := strings.Cut(err.Error(), "\n")
	return line
}

func TestA2xxThatReportsAFailureIsOne(t *testing.T) {
	const failed, want = `{"code":500,"msg":"库存不足"}`, "HTTP 200: code is 500: 库存不足"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(failed)
	require.NoError(t, err)
	gbk, err := simplifiedchinese.GBK.NewEncoder().String(failed)
	require.NoError(t, err)
	packed := func(pack func(to, text []byte) []byte) string { return string(pack(nil, []byte(failed))) }
	for name, c := range map[string]struct{ header, body, want string }{
		"code":         {"", failed, want},
		"lowest code":  {"", `{"code":400}`, "HTTP 200: code is 400"},
		"success":      {"", `{"code":0,"success":false,"message":"no"}`, "HTTP 200: success is false: no"},
		"mark":         {"", "\uFEFF\r\n " + failed, want},
		"UTF-16":       {"", utf16, want},
		"GBK":          {"Content-Type: application/json;charset=GBK", gbk, want},
		"as HTML":      {"Content-Type: text/html", failed, want},
		"gzip":         {"Content-Encoding: GZIP", packed(fasthttp.AppendGzipBytes), want},
		"deflate":      {"Content-Encoding: deflate", packed(fasthttp.AppendDeflateBytes), want},
		"br":           {"Content-Encoding: br", packed(fasthttp.AppendBrotliBytes), want},
		"zstd":         {"Content-Encoding: zstd", packed(fasthttp.AppendZstdBytes), want},
		"last of 5 MB": {"", `{"data":"` + strings.Repeat("x", 5<<20) + `","success":false}`, "HTTP 200: success is false"},
		"Lambda": {"X-Amz-Function-Error: Unhandled", `{"errorType":"KeyError","errorMessage":"'sku'"}`,
			"HTTP 200: X-Amz-Function-Error is Unhandled: KeyError: 'sku'"},
		"Function Compute": {"x-fc-error-type: UnhandledInvocationError", "",
			"HTTP 200: X-Fc-Error-Type is UnhandledInvocationError"},
	} {
		r := reply{200, c.header, c.body}
		err := r.judged(t, target.Success{})
		require.Equal(t, c.want, summary(err), name)
		require.False(t, errors.Is(err, target.ErrUncertain) || errors.Is(err, target.ErrUnreachable), name)
		require.NoError(t, r.judged(t, target.Success{Status: true}), name)
	}
}

func TestA2xxThatReportsNoFailureIsASuccess(t *testing.T) {
	for _, body := range []string{"", "ok", `{}`, `{"code":0}`, `{"code":200,"success":true}`, `{"code":600}`,
		`{"code":"500"}`, `{"success":null}`, `{"data":{"code":500,"success":false}}`, `[{"success":false}]`,
		`<p>{"code":500}</p>`, `{not JSON}`, "{}\n{}\n", "\xff\x00", strings.Repeat("x", 17<<20)} {
		require.NoError(t, reply{201, "", body}.judged(t, target.Success{}), "%.40s", body)
	}
}

func TestA2xxThatCannotBeCheckedIsNoSuccess(t *testing.T) {
	huge := `{"data":"` + strings.Repeat("x", 17<<20) + `"}`
	for _, c := range []struct{ header, body, because string }{
		{"", huge, "over 16 MiB"},
		{"Content-Encoding: gzip", string(fasthttp.AppendGzipBytes(nil, []byte(huge))), "over 16 MiB"},
		{"Content-Encoding: gzip", string(fasthttp.AppendGzipBytes(nil, []byte(`{"code":500}`))[:15]), "not valid gzip"},
		{"Content-Encoding: compress", "\x1f\x9d\x90", "is unknown"},
		{"Content-Length: 99", `{"code":0}`, "ends early"},
		{"", `{"code":0,"succ`, "ends early"},
	} {
		r := reply{200, c.header, c.body}
		for _, rule := range []target.Success{{}, {JSON: "code", Equals: "0"}} {
			err := r.judged(t, rule)
			require.ErrorContains(t, err, c.because)
			require.ErrorIs(t, err, target.ErrUncertain)
		}
		require.NoError(t, r.judged(t, target.Success{Status: true}))
	}
}

func TestASuccessRuleReplacesTheDefault(t *testing.T) {
	for _, c := range []struct{ path, equals, body, want string }{
		{"code", "0", `{"code":0,"success":false}`, ""},
		{"code", "0", `{"code":"0"}`, ""},
		{"code", "0", `{"code":0.0}`, ""},
		{"code", "404", `{"code":404}`, ""},
		{"result.ok", "true", "\uFEFF" + `{"result":{"ok":true}}`, ""},
		{"code", "0", `{"code":40001,"msg":"no stock"}`, "HTTP 200: code is 40001, not 0: no stock"},
		{"code", "0", `{"code":null}`, "HTTP 200: code is null, not 0"},
		{"code", "0", `{"code":false}`, "HTTP 200: code is false, not 0"},
		{"code", "0", `{}`, "HTTP 200: the answer has no code"},
		{"code", "0", ``, "HTTP 200: the answer is not JSON"},
		{"code", "0", `<p>Sign in</p><script>x={"code":0}</script>`, "HTTP 200: the answer is not JSON: Sign in"},
	} {
		err := reply{200, "", c.body}.judged(t, target.Success{JSON: c.path, Equals: c.equals})
		require.Equal(t, c.want, summary(err), c.body)
	}
	require.Error(t, reply{500, "", `{"code":0}`}.judged(t, target.Success{JSON: "code", Equals: "0"}))
}

func TestAGatewayThatNamesTheFunctionsErrorIsReachable(t *testing.T) {
	err := reply{502, "X-Fc-Error-Type: UnhandledInvocationError", `{"errorMessage":"no stock"}`}.judged(t, target.Success{})
	require.Equal(t, "HTTP 502: no stock", summary(err))
	require.NotErrorIs(t, err, target.ErrUnreachable)
}
