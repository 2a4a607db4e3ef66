package console_test

import (
	"context"
	"fmt"
	"iter"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	. "github.com/stowage-registry/stowage/internal/testenv"
)

const browserTimeout = 10 * time.Minute

// tab is real Chromium, used as a person would: by the words on the page.
type tab struct {
	t   *testing.T
	ctx context.Context
	r   *Registry

	mu       sync.Mutex
	messages []string
	flushed  chan struct{}
}

// openTab fails the test if the browser's console has any message that takeMessages did not take.
func openTab(t *testing.T, r *Registry) *tab {
	t.Helper()
	options := append(slices.Clone(chromedp.DefaultExecAllocatorOptions[:]),
		chromedp.ExecPath(Program(t, "chromium", "apt-get install chromium")), chromedp.DisableGPU, chromedp.WindowSize(1280, 800),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		// Chromium has no sandbox for root.
		chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), browserTimeout)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)

	b := &tab{t: t, ctx: ctx, r: r, flushed: make(chan struct{})}
	go b.collect(chromedp.Console(ctx))
	t.Cleanup(func() {
		if messages := b.takeMessages(); len(messages) > 0 {
			t.Errorf("the browser's console has:\n%s", strings.Join(messages, "\n"))
		}
	})
	return b
}

const flushMark = "end of the messages"

func (b *tab) collect(messages iter.Seq2[chromedp.ConsoleMessage, error]) {
	defer close(b.flushed)
	for message, err := range messages {
		switch {
		case err != nil:
			return
		case message.Text == flushMark:
			b.flushed <- struct{}{}
		case message.Type != "debug":
			b.mu.Lock()
			b.messages = append(b.messages, fmt.Sprintf("%s: %s (%s)", message.Type, message.Text, message.URL))
			b.mu.Unlock()
		}
	}
}

// takeMessages writes one of its own, to know that all before it have arrived.
func (b *tab) takeMessages() (taken []string) {
	b.t.Helper()
	evaluate[bool](b, fmt.Sprintf("console.log(%q), true", flushMark))
	<-b.flushed
	b.mu.Lock()
	defer b.mu.Unlock()
	taken, b.messages = b.messages, nil
	return taken
}

func evaluate[T any](b *tab, expression string) T {
	b.t.Helper()
	return Must(chromedp.Run(b.ctx, chromedp.Evaluate[T](expression, chromedp.EvalAwaitPromise)))(b.t)
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	Check(b.t, chromedp.Do(b.ctx, steps...))
}

func (b *tab) visit(path string) {
	b.t.Helper()
	b.do(chromedp.Navigate(b.r.URL + path))
}

// find fails at once where a query would wait for ever.
func (b *tab) find(xpath string) chromedp.JSPath {
	b.t.Helper()
	path := fmt.Sprintf("document.evaluate(%q, document, null, XPathResult.FIRST_ORDERED_NODE_TYPE).singleNodeValue", xpath)
	if !evaluate[bool](b, path+"?.checkVisibility() ?? false") {
		b.t.Fatalf("the page does not show %s:\n%s", xpath, b.text())
	}
	return chromedp.JSPath(path)
}

func control(label string) string {
	return fmt.Sprintf("//*[self::a or self::button or self::summary][normalize-space()=%q or @aria-label=%[1]q]", label)
}

// press clicks something that stays on the page, and follow something that leaves it.
func (b *tab) press(label string) {
	b.t.Helper()
	b.do(chromedp.Click(b.find(control(label))))
}

func (b *tab) follow(label string) {
	b.t.Helper()
	b.leaveBy(chromedp.Click(b.find(control(label))))
}

func (b *tab) leaveBy(step chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	Must(chromedp.RunResponse(b.ctx, step))(b.t)
}

func (b *tab) fill(label, text string) {
	b.t.Helper()
	b.do(chromedp.SendKeys(b.find(fmt.Sprintf("//label[span=%q]/*[@name] | //input[@aria-label=%[1]q]", label)), text))
}

func (b *tab) text() string {
	b.t.Helper()
	return strings.Join(strings.Fields(evaluate[string](b, "document.body.innerText")), " ")
}

func (b *tab) sees(texts ...string) {
	b.t.Helper()
	shown := b.text()
	for _, text := range texts {
		if !strings.Contains(shown, text) {
			b.t.Fatalf("the page does not show %q:\n%s", text, shown)
		}
	}
}

func (b *tab) await(text string) {
	b.t.Helper()
	Eventually(b.t, "the page shows "+text, func() bool { return strings.Contains(b.text(), text) })
}

func (b *tab) signIn(token string) {
	b.t.Helper()
	b.visit("/ui/sign-in")
	b.fill("Token", token)
	b.leaveBy(chromedp.KeyEvent("\r"))
}
