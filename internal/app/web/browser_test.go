//go:build browser

package web_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"
)

// patience is reached only by a test that fails.
const patience = 30 * time.Second

// driver is what the tests need of any browser's tab.
type driver interface {
	navigate(url string) error
	// evaluate returns the value of an expression, which is a string or a promise of one.
	evaluate(expression string) (string, error)
	// press takes text, and the keys of package kb.
	press(keys string) error
}

// tab is a page in a browser, with all that it has asked for and complained of.
type tab struct {
	driver

	mu                   sync.Mutex
	requests, complaints []string
}

// findBrowser returns the path of a program, or skips the test.
func findBrowser(tb testing.TB, name string) string {
	tb.Helper()
	if testing.Short() {
		tb.Skip("a browser is too slow for -short")
	}
	path, err := exec.LookPath(name)
	if err != nil && os.Getenv("CI") != "" {
		tb.Fatal(err)
	} else if err != nil {
		tb.Skipf("this needs %s on PATH", name)
	}
	return path
}

// note adds to the tab's requests or to its complaints.
func (b *tab) note(list *[]string, text string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	*list = append(*list, text)
}

// heard returns the requests and the complaints since it was last called.
func (b *tab) heard() (requests, complaints []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	requests, complaints, b.requests, b.complaints = b.requests, b.complaints, nil, nil
	return requests, complaints
}

// asked counts the requests since heard whose URLs hold a text.
func (b *tab) asked(text string) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return strings.Count(strings.Join(b.requests, "\n"), text)
}

// checkConduct fails if the page has complained, asked any other site for anything, or put a token in a URL.
func (b *tab) checkConduct(tb testing.TB, site string) {
	tb.Helper()
	requests, complaints := b.heard()
	for _, complaint := range complaints {
		tb.Errorf("the console has: %s", complaint)
	}
	if len(requests) == 0 {
		tb.Error("no request was heard")
	}
	for _, request := range requests {
		// A browser asks for the icons of its own controls by data URLs.
		if !strings.HasPrefix(request, site) && !strings.HasPrefix(request, "data:") || strings.Contains(request, "tjt_") {
			tb.Errorf("the page asked for %s", request)
		}
	}
}

func (b *tab) open(tb testing.TB, url string) {
	tb.Helper()
	must(tb, b.navigate(url))
}

// value returns an expression's value, as a string.
func (b *tab) value(tb testing.TB, format string, args ...any) string {
	tb.Helper()
	text, err := b.evaluate("(async () => String(await (" + fmt.Sprintf(format, args...) + ")))()")
	must(tb, err)
	return text
}

func (b *tab) run(tb testing.TB, format string, args ...any) {
	tb.Helper()
	_, err := b.evaluate("{" + fmt.Sprintf(format, args...) + `}; ""`)
	must(tb, err)
}

// until waits for an expression to be true.
func (b *tab) until(tb testing.TB, format string, args ...any) {
	tb.Helper()
	condition := fmt.Sprintf(format, args...)
	held, err := b.evaluate(fmt.Sprintf(`new Promise((resolve) => {
		const end = Date.now() + %d, look = () => (%s) ? resolve("yes") : Date.now() > end ? resolve("no") : setTimeout(look, 25);
		look();
	})`, patience.Milliseconds(), condition))
	if held != "yes" {
		text, _ := b.evaluate(`[location.hash, document.activeElement.cloneNode().outerHTML, document.body.innerText.replace(/\s+/g, " ").slice(0, 3000)].join("\n")`)
		tb.Fatalf("never true (%v): %s\nThe page has: %s", err, condition, text)
	}
}

// sees waits until each text is shown within an element that the selector picks.
func (b *tab) sees(tb testing.TB, selector string, texts ...string) {
	tb.Helper()
	for _, text := range texts {
		b.until(tb, `[...document.querySelectorAll(%q)].some((e) => e.checkVisibility() && e.innerText.includes(%q))`, selector, text)
	}
}

// lacks waits until a text is nowhere in the page, not even hidden.
func (b *tab) lacks(tb testing.TB, text string) {
	tb.Helper()
	b.until(tb, `!document.documentElement.outerHTML.includes(%q)`, text)
}

func (b *tab) counts(tb testing.TB, selector string, n int) {
	tb.Helper()
	b.until(tb, `document.querySelectorAll(%q).length === %d`, selector, n)
}

// lists waits until the elements that a selector picks start with some keys, in order.
func (b *tab) lists(tb testing.TB, selector string, keys ...string) {
	tb.Helper()
	want, err := json.Marshal(keys)
	must(tb, err)
	b.until(tb, `JSON.stringify([...document.querySelectorAll(%q)].slice(0, %d).map((e) => e.dataset.key)) === JSON.stringify(%s)`, selector, len(keys), want)
}

// click goes to the element and not to a place, which a redraw may have moved it from.
func (b *tab) click(tb testing.TB, selector string) {
	tb.Helper()
	b.until(tb, `document.querySelector(%q) && !void document.querySelector(%[1]q).click()`, selector)
}

func (b *tab) types(tb testing.TB, selector, keys string) {
	tb.Helper()
	b.until(tb, `document.querySelector(%q)?.checkVisibility() && !void document.querySelector(%[1]q).focus()`, selector)
	must(tb, b.press(keys))
}

// tabTo presses Tab until an element has the focus, and then some keys. It fails if a keyboard cannot get there.
func (b *tab) tabTo(tb testing.TB, selector string, keys ...string) {
	tb.Helper()
	b.until(tb, `document.querySelector(%q)`, selector)
	// Past the last element the focus would leave the page.
	b.run(tb, `const target = document.querySelector(%q), { activeElement: from } = document;
		if (from === document.body || from.compareDocumentPosition(target) & Node.DOCUMENT_POSITION_PRECEDING) document.querySelector("#views a").focus()`, selector)
	for presses := 0; b.value(tb, `document.activeElement.matches(%q)`, selector) != "true"; presses++ {
		if presses == 100 {
			tb.Fatalf("Tab does not lead to %s", selector)
		}
		must(tb, b.press(kb.Tab))
	}
	must(tb, b.press(strings.Join(keys, "")))
}

func (b *tab) visit(tb testing.TB, fragment string) {
	tb.Helper()
	b.run(tb, `location.hash = %q`, fragment)
}

// signIn opens a page, and gives it a token.
func (b *tab) signIn(tb testing.TB, url, secret string) {
	tb.Helper()
	b.open(tb, url)
	b.sees(tb, "#door", "Token")
	b.run(tb, `document.querySelector("#token").value = %q`, secret)
	b.types(tb, "#token", kb.Enter)
	b.sees(tb, "#live", "Live")
}

// step is a part of a test, which goes on from the one before.
type step struct {
	name string
	run  func(*testing.T)
}

// runSteps stops at the first that fails.
func (b *tab) runSteps(t *testing.T, site string, steps []step) {
	t.Helper()
	for _, step := range steps {
		passed := t.Run(step.name, func(t *testing.T) {
			defer b.checkConduct(t, site)
			step.run(t)
		})
		if !passed {
			return
		}
	}
}
