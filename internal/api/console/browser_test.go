package console_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	cdpbrowser "github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/test/e2e"
)

// browser is a headless Chromium, driven as a person would: by what the page says.
type browser struct {
	t         *testing.T
	ctx       context.Context
	downloads string
}

// newBrowser fails the test at its end if a page threw an exception or broke the content security policy.
func newBrowser(t *testing.T) *browser { return newBrowserIn(t, "en-US") }

func newBrowserIn(t *testing.T, language string) *browser {
	t.Helper()
	path, err := exec.LookPath("chromium")
	require.NoError(t, err, "the console's tests need Chromium on PATH: run `make setup`")
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.WindowSize(1360, 900),
		chromedp.Flag("accept-lang", language),
		// Without this, keys that are pressed before a new page is first painted are dropped.
		chromedp.Flag("allow-pre-commit-input", true),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.StartTimeout(e2e.Patience))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	allocator, stopAllocator := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, stop := chromedp.NewContext(allocator)
	b := &browser{t: t, ctx: ctx, downloads: t.TempDir()}
	require.NoError(t, chromedp.Do(ctx))

	messages := chromedp.Console(ctx)
	faults := make(chan []string)
	go func() {
		var found []string
		for message, err := range messages {
			if err != nil {
				break
			}
			if message.Type == chromedp.ConsoleException || strings.Contains(message.Text, "Content Security Policy") {
				found = append(found, message.Text)
			}
		}
		faults <- found
	}()
	t.Cleanup(func() {
		stop()
		stopAllocator()
		require.Empty(t, <-faults)
	})
	return b
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, e2e.Patience)
	defer cancel()
	require.NoError(b.t, chromedp.Do(ctx, steps...))
}

func evaluate[T any](b *browser, expression string) T {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](expression))
	require.NoError(b.t, err)
	return value
}

// until waits for an expression to be true. It outlasts a navigation, during which evaluating fails.
func (b *browser) until(expression string) {
	b.t.Helper()
	for deadline := time.Now().Add(e2e.Patience); ; time.Sleep(50 * time.Millisecond) {
		if holds, _ := chromedp.Run(b.ctx, chromedp.Evaluate[bool](expression)); holds {
			return
		}
		if time.Now().After(deadline) {
			b.t.Fatalf("gave up waiting for %s on a page that says:\n%s", expression, evaluate[string](b, "document.body.innerText"))
		}
	}
}

func (b *browser) open(url string) {
	b.t.Helper()
	b.do(chromedp.Navigate(url))
}

func (b *browser) see(texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		b.until(fmt.Sprintf("document.body.innerText.includes(%q)", text))
	}
}

// seeNo is for a page that has loaded.
func (b *browser) seeNo(text string) {
	b.t.Helper()
	require.NotContains(b.t, evaluate[string](b, "document.body.innerText"), text)
}

// reachable is the open dialog, or else the page.
const reachable = `(document.querySelector("dialog[open]") ?? document)`

// click presses the first link or button with the given text.
func (b *browser) click(text string) {
	b.t.Helper()
	b.until(fmt.Sprintf(`{
		const target = [...%s.querySelectorAll("a, button:enabled")].find((e) => e.innerText.trim() === %q);
		target?.click();
		Boolean(target);
	}`, reachable, text))
}

// confirm presses a dialog's button and waits for the dialog to close.
func (b *browser) confirm(text string) {
	b.t.Helper()
	b.until(`document.querySelector("dialog[open]") !== null`)
	b.click(text)
	b.until(`document.querySelector("dialog") === null`)
}

// fill replaces a field's text by typing.
func (b *browser) fill(name, text string) {
	b.t.Helper()
	b.until(fmt.Sprintf(`{
		const field = %s.querySelector("[name=%s]");
		field?.focus();
		field?.select();
		field !== null && document.activeElement === field;
	}`, reachable, name))
	b.press(text)
}

func (b *browser) press(keys string) {
	b.t.Helper()
	b.do(chromedp.KeyEvent(keys))
}

func (b *browser) rows(count int) {
	b.t.Helper()
	b.until(fmt.Sprintf(`document.querySelectorAll("main tbody tr").length === %d`, count))
}

// download presses a dialog's button and returns the path of the file that it saves.
func (b *browser) download(button, name string) string {
	b.t.Helper()
	_, err := chromedp.CallBrowser(b.ctx, cdpbrowser.SetDownloadBehavior,
		cdpbrowser.SetDownloadBehaviorParams{Behavior: cdpbrowser.SetDownloadBehaviorBehaviorAllow, DownloadPath: b.downloads})
	require.NoError(b.t, err)
	b.confirm(button)
	path := filepath.Join(b.downloads, name)
	require.Eventually(b.t, func() bool {
		// The browser first reserves the name with an empty file, and then renames the whole download to it.
		file, err := os.Stat(path)
		return err == nil && file.Size() > 0
	}, e2e.Patience, 50*time.Millisecond)
	return path
}
