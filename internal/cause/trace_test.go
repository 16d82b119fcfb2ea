package cause_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/reprise-mq/reprise/internal/cause"
)

func TestCauseIsTheLineThatSaysWhatWentWrong(t *testing.T) {
	const (
		javaFrames = "\n\tat java.base/java.util.Optional.get(Optional.java:143)\n\tat shop.Cart.lambda$total$0(Cart.java:8)"
		python     = "Traceback (most recent call last):\n  File \"/app/a.py\", line 3, in total\n    total()\n"
		goFrames   = "\ngoroutine 7 [running]:\nmain.run.func1()\n\t/a.go:9 +0x1\npanic({0x1, 0x2})\n\t/panic.go:8 +0x1" +
			"\nexample.com/shop.(*Cart).Total(0x0)\n\t/a.go:3 +0x1"
	)
	for _, c := range [][2]string{
		{"HTTP 500: \n\nout of stock\nsorry", "HTTP 500: out of stock"},
		{"HTTP 500:\nout of stock", "HTTP 500: out of stock"},
		{"HTTP 500: ", "HTTP 500:"},
		{"HTTP 500: Internal Server Error\nout of stock", "HTTP 500: out of stock"},
		{"HTTP 500: Internal Server Error\n<html>", "HTTP 500: Internal Server Error"},
		{"cannot save:\n  disk full", "cannot save: disk full"},
		{"at least one item is needed\nsorry", "at least one item is needed"},
		{"HTTP 500: " + javaFrames + "\nout of stock", "HTTP 500: out of stock"},
		{"java.io.IOException: closed" + javaFrames, "java.io.IOException: closed"},
		{"java.lang.NullPointerException" + javaFrames, "java.lang.NullPointerException at Cart.total"},
		{"cannot save\njava.io.IOException: closed" + javaFrames, "java.io.IOException: closed (in cannot save)"},
		{
			"a.AException: failed" + javaFrames + "\nCaused by: b.BException: middle" + javaFrames +
				"\nCaused by: c.CException: root" + javaFrames + "\n\tSuppressed: d.DException\n\tCaused by: e.EException",
			"c.CException: root (in a.AException: failed)",
		},
		{"Request failed; nested exception is c.CException: root", "c.CException: root (in Request failed)"},
		{"/app/a.js:3\n  throw e\n  ^\n\nTypeError: no cart\n    at total (/app/a.js:3:9)", "TypeError: no cart"},
		{python + "KeyError: 'sku'", "KeyError: 'sku'"},
		{python + "AssertionError", "AssertionError at total"},
		{"panic: no cart" + goFrames, "panic: no cart"},
		{"HTTP 500: closed\njava.io.IOException: closed" + javaFrames, "HTTP 500: closed"},
		{"HTTP 500: no cart\n" + python + "ValueError: no cart", "HTTP 500: no cart"},
		{"cannot save\n" + python + "ValueError: no cart", "ValueError: no cart (in cannot save)"},
		{"panic: runtime error: slice bounds" + goFrames, "panic: runtime error: slice bounds at Cart.Total"},
		{"参数[skuId]不能为空", "参数[skuId]不能为空"},
		{"【支付服务】调用失败", "【支付服务】调用失败"},
		{"订单[123]不存在", "订单[<n>]不存在"},
	} {
		assert.Equal(t, c[1], cause.Of(c[0], withBody("")), "error %q", c[0])
	}
}

func TestChineseTemplateWithANameInBracketsIsOneCause(t *testing.T) {
	brands := []string{"华为", "小米 ", "Apple ", "美的", "", "三只松鼠"}
	goods := []string{"保温杯", "连衣裙（红色）", "iPhone 15", "数据线", "儿童绘本【精装】"}
	for i := range 300 {
		name := brands[i%6] + goods[i%5] + []string{"", fmt.Sprint(" ", i, "件装")}[i/30%2]
		for _, body := range []string{`{"sku":1}`, `{"name":"` + name + `"}`} {
			assert.Equal(t, "商品【<value>】库存不足", cause.Of("商品【"+name+"】库存不足", withBody(body)), "%s in %s", name, body)
		}
	}
}
