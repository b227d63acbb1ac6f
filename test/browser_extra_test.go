//go:build extras

package test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/unstale/unstale/internal/testenv"
)

// A browser is a tab in a Chromium of its own, which can reach only loopback.
type browser struct {
	t   *testing.T
	tab context.Context
}

func browse(t *testing.T, url string) browser {
	t.Helper()
	limited, cancel := context.WithTimeout(ctx, 5*time.Minute)
	t.Cleanup(cancel)
	chromium, stop := chromedp.NewExecAllocator(limited, append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath("chromium"), chromedp.WSURLReadTimeout(time.Minute), chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("disable-gpu", true), chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))...)
	t.Cleanup(stop)
	tab, closeTab := chromedp.NewContext(chromium)
	t.Cleanup(closeTab)
	b := browser{t, tab}
	b.do(chromedp.EmulateViewport(1280, 900), chromedp.Navigate(url))
	return b
}

func (b browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	require.NoError(b.t, chromedp.Do(b.tab, steps...))
}

// eval returns an expression's value, as a string.
func (b browser) eval(expression string) string {
	b.t.Helper()
	value, err := chromedp.Run(b.tab, chromedp.Evaluate[string]("String("+expression+")"))
	require.NoError(b.t, err)
	return value
}

// await waits until an element is visible, and shows all of texts.
func (b browser) await(selector string, texts ...string) {
	b.t.Helper()
	testenv.Eventually(b.t, func() error {
		shown, err := chromedp.Run(b.tab, chromedp.Evaluate[string](fmt.Sprintf("(e => e?.checkVisibility() ? e.innerText : '')(document.querySelector(%q))", selector)))
		for _, text := range texts {
			if err == nil && !strings.Contains(shown, text) {
				err = fmt.Errorf("%s lacks %q in %q", selector, text, shown)
			}
		}
		return err
	})
}

// enter moves the focus to an element, types text there, and presses Enter.
func (b browser) enter(selector, text string) {
	b.t.Helper()
	focus := fmt.Sprintf("(e => (e?.focus(), e?.select?.(), e === document.activeElement))(document.querySelector(%q))", selector)
	testenv.Eventually(b.t, func() error { return equal("the focus on "+selector, "true", b.eval(focus)) })
	b.do(chromedp.KeyEvent(text + "\r"))
}

// press presses the button whose label starts so.
func (b browser) press(label string) {
	b.t.Helper()
	b.enter(fmt.Sprintf("button[aria-label^=%q]", label), "")
}

func (b browser) prefer(colorScheme string) {
	b.t.Helper()
	_, err := chromedp.Call(b.tab, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: colorScheme}},
	})
	require.NoError(b.t, err)
}

// screenshots is the folder in which to save pictures, if any.
var screenshots = os.Getenv("UNSTALE_SCREENSHOTS")

func (b browser) screenshot(name string) {
	b.t.Helper()
	if screenshots != "" {
		picture, err := chromedp.Run(b.tab, chromedp.FullScreenshot(100))
		require.NoError(b.t, err)
		require.NoError(b.t, os.WriteFile(filepath.Join(screenshots, name+".png"), picture, 0o600))
	}
}
