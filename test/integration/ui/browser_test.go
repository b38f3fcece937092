//go:build integration

// Package ui drives the status page in headless Chromium, against workers on
// the stand-ins and on real Kafka. Pass -screenshots DIR to keep pictures of each step.
package ui

import (
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/penstock-connect/penstock/test/rig"
)

var screenshots = flag.String("screenshots", "", "directory to save screenshots in")

const (
	wide, narrow, height = 1200, 360, 800
	patience             = 90 * time.Second
)

// browser is one tab, driven by the keyboard unless a test is about the mouse.
type browser struct {
	t   *testing.T
	ctx context.Context

	mu       sync.Mutex
	requests []string
	faults   []string // uncaught errors, and breaches of the page's policy
	asked    []string // the questions of dialogs
	decline  bool     // the next one
}

func newBrowser(t *testing.T) *browser {
	t.Helper()
	path, err := exec.LookPath(cmp.Or(os.Getenv("PENSTOCK_CHROMIUM"), "chromium"))
	if err != nil {
		t.Fatalf("%v: install Chromium, or name it in PENSTOCK_CHROMIUM", err)
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.StartTimeout(rig.Patience), chromedp.WSURLReadTimeout(rig.Patience),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), // Chromium will not start as root without it
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("no-proxy-server", true))
	allocator, stopAllocator := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stopAllocator)
	b := &browser{t: t}
	var stop context.CancelFunc
	b.ctx, stop = chromedp.NewContext(allocator, chromedp.WithListener(b.observe))
	t.Cleanup(stop)
	rig.Check(t, chromedp.Do(b.ctx)) // the browser lives as long as this first call's context
	b.do(chromedp.EmulateViewport(wide, height))
	return b
}

func (b *browser) observe(event any) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch e := event.(type) {
	case *network.EventRequestWillBeSent:
		b.requests = append(b.requests, e.Request.URL)
	case *runtime.EventExceptionThrown:
		b.faults = append(b.faults, e.ExceptionDetails.Text+" "+e.ExceptionDetails.Exception.Description)
	case *log.EventEntryAdded:
		if e.Entry.Level == "error" && e.Entry.Source != "network" {
			b.faults = append(b.faults, e.Entry.Text)
		}
	case *page.EventJavascriptDialogOpening:
		accept := !b.decline
		b.asked, b.decline = append(b.asked, e.Message), false
		if e.Type != "confirm" {
			b.faults = append(b.faults, "a dialog opened: "+e.Message)
		}
		go func() {
			_, _ = chromedp.Call(b.ctx, page.HandleJavaScriptDialog, page.HandleJavaScriptDialogParams{Accept: accept})
		}()
	}
}

// checkConduct fails the test if the page has met an error, or asked anyone but
// its worker for anything, or asked for a config with its secrets.
func (b *browser) checkConduct(workerAddr string) {
	b.t.Helper()
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.faults) > 0 || len(b.requests) == 0 {
		b.t.Errorf("%d requests were seen, and these faults: %q", len(b.requests), b.faults)
	}
	for _, url := range b.requests {
		_, path, own := strings.Cut(url, workerAddr+"/")
		path, query, _ := strings.Cut(path, "?")
		hasConfig := path == "connectors" || strings.HasSuffix(path, "/config") || strings.HasSuffix(path, "/validate")
		if !own || hasConfig && !strings.Contains(query, "mask=true") {
			b.t.Errorf("the page asked for %s", url)
		}
	}
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	rig.Check(b.t, chromedp.Do(ctx, steps...))
}

// await waits for a JavaScript condition. Its arguments are put in as JSON.
func (b *browser) await(format string, args ...any) {
	b.t.Helper()
	for i, arg := range args {
		text, _ := json.Marshal(arg)
		args[i] = string(text)
	}
	condition := fmt.Sprintf(format, args...)
	err := rig.Wait(patience, func() error {
		holds, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool]("Boolean("+condition+")"))
		if err == nil && !holds {
			return fmt.Errorf("still false: %s", condition)
		}
		return err
	})
	if err != nil {
		text, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string]("document.body.innerText"))
		b.mu.Lock()
		defer b.mu.Unlock()
		b.t.Fatalf("%v\nfaults: %q\nthe page says:\n%s", err, b.faults, text)
	}
}

// see waits for an element that shows all the texts.
func (b *browser) see(selector string, texts ...string) {
	b.t.Helper()
	b.await(`[...document.querySelectorAll(%v)].some(e => e.checkVisibility() && %v.every(text => e.innerText.includes(text)))`,
		selector, append([]string{}, texts...))
}

func (b *browser) seeNo(selector string) {
	b.t.Helper()
	b.await(`!document.querySelector(%s)`, selector)
}

// focus fails on an element that Tab would not stop at.
func (b *browser) focus(selector, text string) {
	b.t.Helper()
	b.await(`[...document.querySelectorAll(%v)].some(e => e.innerText.includes(%s) && e.tabIndex === 0 && !e.ariaDisabled && (e.focus(), e.select?.(), document.activeElement === e))`,
		selector, text)
}

// press hits Enter on the link or button with that text.
func (b *browser) press(text string) {
	b.t.Helper()
	b.focus("a, button, summary", text)
	b.navigate("document.activeElement.href", func() { b.do(chromedp.KeyEvent(kb.Enter)) })
}

// navigate runs step, which may lead to the address that the script gives. It then waits for
// the page to open that view, so that what follows does not act on the one before.
func (b *browser) navigate(address string, step func()) {
	b.t.Helper()
	b.eval(`(to => {
		window.leaving = Boolean(to?.includes('#')) && to !== location.href;
		addEventListener('hashchange', () => window.leaving = false, {once: true});
	})(` + address + `)`)
	step()
	b.await("!window.leaving")
}

// fill types over a setting's value.
func (b *browser) fill(key, value string) {
	b.t.Helper()
	b.focus(fmt.Sprintf("[name=%q]", key), "")
	b.paste(value)
}

func (b *browser) paste(text string) {
	b.t.Helper()
	_, err := chromedp.Call(b.ctx, input.InsertText, input.InsertTextParams{Text: text})
	rig.Check(b.t, err)
}

// choose moves through a list to the option with that text.
func (b *browser) choose(selector, text string) {
	b.t.Helper()
	b.focus(selector, text)
	steps, err := chromedp.Run(b.ctx, chromedp.Evaluate[int](
		fmt.Sprintf(`[...document.activeElement.options].findIndex(option => option.text.includes(%q)) - document.activeElement.selectedIndex`, text)))
	rig.Check(b.t, err)
	b.do(chromedp.KeyEvent(strings.Repeat(kb.ArrowDown, max(steps, 0)) + strings.Repeat(kb.ArrowUp, max(-steps, 0))))
}

// run makes a subtest that drives this browser.
func (b *browser) run(name string, test func(*testing.T)) {
	parent := b.t
	defer func() { b.t = parent }()
	if !parent.Run(name, func(t *testing.T) { b.t = t; test(t) }) {
		parent.FailNow() // the page is in no known state
	}
}

func (b *browser) eval(script string) {
	b.t.Helper()
	_, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool]("("+script+", true)"))
	rig.Check(b.t, err)
}

// open goes to one of the page's own addresses.
func (b *browser) open(hash string) {
	b.t.Helper()
	b.navigate(fmt.Sprintf("new URL(%q, location).href", hash), func() { b.eval(fmt.Sprintf("location.hash = %q", hash)) })
}

// add gives a setting a field, and fills it.
func (b *browser) add(key, value string) {
	b.t.Helper()
	b.await(`document.getElementById('other')?.closest('details').setAttribute('open', '') ?? document.getElementById('other')`)
	b.focus("#other", "")
	b.paste(key)
	b.press("Add")
	b.await(`document.activeElement.name === %s`, key)
	b.paste(value)
}

// refuse says no to the dialog that step opens, whose question must have the text.
func (b *browser) refuse(text string, step func()) {
	b.t.Helper()
	b.mu.Lock()
	b.asked, b.decline = nil, true
	b.mu.Unlock()
	step()
	rig.Eventually(b.t, patience, func() error {
		b.mu.Lock()
		defer b.mu.Unlock()
		if len(b.asked) != 1 || !strings.Contains(b.asked[0], text) {
			return fmt.Errorf("the page asked %q, and not once about %q", b.asked, text)
		}
		return nil
	})
}

// doubleClick clicks twice at one place, and calls between after the first click.
func (b *browser) doubleClick(selector string, between func()) {
	b.t.Helper()
	b.focus(selector, "")
	at, err := chromedp.Run(b.ctx, chromedp.Evaluate[[]float64](`(r => [r.x + r.width/2, r.y + r.height/2])(document.activeElement.getBoundingClientRect())`))
	rig.Check(b.t, err)
	b.do(chromedp.MouseClickXY(at[0], at[1]))
	between()
	b.do(chromedp.MouseClickXY(at[0], at[1], chromedp.ClickCount(2)))
}

// seeOnScreen waits for an element that is in the window, with nothing over its first or last line.
func (b *browser) seeOnScreen(selector string) {
	b.t.Helper()
	b.await(`[...document.querySelectorAll(%v)].some(e => (r => [r.top + 2, r.bottom - 2].every(y => e.contains(document.elementFromPoint(r.x + 20, y))))(e.getBoundingClientRect()))`, selector)
}

// count says how many requests had an address with that ending.
func (b *browser) count(ending string) (n int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, url := range b.requests {
		if strings.HasSuffix(url, ending) {
			n++
		}
	}
	return n
}

// look checks that nothing overflows the screen, wide or narrow.
func (b *browser) look(name string) {
	b.t.Helper()
	for _, screen := range []struct {
		width  int64
		scheme string
	}{{narrow, "dark"}, {wide, "light"}} {
		b.do(chromedp.EmulateViewport(screen.width, height))
		b.await(`innerWidth === %v && document.documentElement.scrollWidth <= innerWidth`, screen.width)
		if *screenshots == "" {
			continue
		}
		_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: screen.scheme}},
		})
		rig.Check(b.t, err)
		picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
		rig.Check(b.t, err)
		rig.Check(b.t, os.WriteFile(filepath.Join(*screenshots, fmt.Sprintf("%s-%d.png", name, screen.width)), picture, 0o600))
	}
}
