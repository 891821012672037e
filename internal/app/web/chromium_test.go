//go:build browser

package web_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
)

var screenshots = flag.String("screenshots", "", "a `directory` for pictures of each view: light, dark and narrow")

// chromium is a tab in Chromium, which can do more than a driver.
type chromium struct {
	*tab
	ctx context.Context //nolint:containedctx // chromedp names a tab by its context.
}

func newChromium(tb testing.TB) *chromium {
	tb.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(findBrowser(tb, "chromium")), chromedp.WindowSize(1280, 800), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.IgnoreCertErrors) // The tests sign their own certificate.
	if os.Geteuid() == 0 { // Chromium's sandbox refuses root.
		options = append(options, chromedp.NoSandbox)
	}
	allocator, release := chromedp.NewExecAllocator(context.WithoutCancel(tb.Context()), options...)
	tb.Cleanup(release)
	return (&chromium{ctx: allocator}).newTab(tb)
}

// newTab opens another tab of the same browser, which is in sight as one in its own window is.
func (b *chromium) newTab(tb testing.TB) *chromium {
	tb.Helper()
	c := &chromium{tab: new(tab)}
	ctx, cancel := chromedp.NewContext(b.ctx, chromedp.WithListener(c.hear))
	tb.Cleanup(cancel)
	c.ctx, c.driver = ctx, chromiumDriver{c}
	must(tb, chromedp.Do(ctx, chromedp.Navigate("about:blank")))
	_, err := chromedp.Call(ctx, emulation.SetFocusEmulationEnabled, emulation.SetFocusEmulationEnabledParams{Enabled: true})
	must(tb, err)
	return c
}

func (b *chromium) hear(event any) {
	switch e := event.(type) {
	case *network.EventRequestWillBeSent:
		b.note(&b.requests, e.Request.URL)
	case *runtime.EventExceptionThrown:
		b.note(&b.complaints, fmt.Sprintf("exception: %v", e.ExceptionDetails))
	case *runtime.EventConsoleAPICalled:
		b.note(&b.complaints, fmt.Sprintf("a call of console.%s", e.Type))
	case *log.EventEntryAdded: // A violation of the policy is one of these.
		// The browser logs each refusal by the API, and the tests ask for some.
		if refusal := e.Entry.Source == "network" && strings.Contains(e.Entry.URL, "/v1/"); !refusal && e.Entry.Level != "verbose" {
			b.note(&b.complaints, e.Entry.Text+" "+e.Entry.URL)
		}
	}
}

func (b *chromium) act(steps ...chromedp.Action[chromedp.Void]) error {
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	return chromedp.Do(ctx, steps...)
}

func (b *chromium) do(tb testing.TB, steps ...chromedp.Action[chromedp.Void]) {
	tb.Helper()
	must(tb, b.act(steps...))
}

type chromiumDriver struct{ *chromium }

func (d chromiumDriver) navigate(url string) error { return d.act(chromedp.Navigate(url)) }
func (d chromiumDriver) press(keys string) error   { return d.act(chromedp.KeyEvent(keys)) }

func (d chromiumDriver) evaluate(expression string) (string, error) {
	return chromedp.Run(d.ctx, chromedp.Evaluate[string](expression, chromedp.EvalAwaitPromise))
}

// setTextSize does what the browser's setting for the size of text does. The default is 16.
func (b *chromium) setTextSize(tb testing.TB, pixels int64) {
	tb.Helper()
	_, err := chromedp.Call(b.ctx, page.SetFontSizes, page.SetFontSizesParams{FontSizes: &page.FontSizes{Standard: pixels}})
	must(tb, err)
}

// picture takes screenshots, if they are asked for.
func (b *chromium) picture(tb testing.TB, name string) {
	tb.Helper()
	if *screenshots == "" {
		return
	}
	for _, look := range []struct {
		name, scheme string
		width        int64
	}{{"narrow", "light", 390}, {"dark", "dark", 1280}, {"light", "light", 1280}} {
		_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: look.scheme}}})
		must(tb, err)
		b.do(tb, chromedp.EmulateViewport(look.width, 720))
		png, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
		must(tb, err)
		must(tb, os.WriteFile(filepath.Join(*screenshots, name+"-"+look.name+".png"), png, 0o644))
	}
}

// download clicks, and returns the content of the file that the browser then saves under a name.
func (b *chromium) download(tb testing.TB, selector, name string) string {
	tb.Helper()
	saved := tb.TempDir()
	_, err := chromedp.Call(b.ctx, browser.SetDownloadBehavior, browser.SetDownloadBehaviorParams{Behavior: "allow", DownloadPath: saved, EventsEnabled: new(true)})
	must(tb, err)
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	progress := chromedp.Events(ctx, browser.DownloadProgress)
	b.click(tb, selector)
	for event, err := range progress {
		must(tb, err)
		if event.State == "completed" {
			break
		}
	}
	content, err := os.ReadFile(filepath.Join(saved, name))
	must(tb, err)
	return string(content)
}
