//go:build extras

package test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/unstale/unstale/api"
	"github.com/unstale/unstale/internal/testenv"
)

func TestExtraTheConsoleIsWorkedByKeyboard(t *testing.T) {
	t.Parallel()
	const markup = "<img src=x onerror=alert(1)>"
	w := start(t, "CREATE TABLE t (id VARCHAR(50) PRIMARY KEY, v VARCHAR(50))", `{t: {table: t, key: "t:{id}", strategy: upsert, columns: [id, v]}}`)
	b := browse(t, w.URL())
	b.await("#sign-in", "Sign in")
	b.enter("#token", "wrong")
	b.await("#notice", "refused")
	require.Empty(t, b.eval("document.querySelector('#models').textContent"))

	b.enter("#token", "read-"+testenv.Token)
	b.await("#health", "The cache is fresh")
	b.press("Reconcile t")
	b.await("#notice", "can only read")
	b.enter("#sign-out", "")
	b.await("#sign-in", "Sign in")
	b.enter("#token", testenv.Token)

	// Markup in a key or a value is text.
	w.unlogged("ALTER TABLE t RENAME COLUMN v TO renamed")
	w.commit("INSERT INTO t VALUES ('" + markup + "', '<i>1</i>')")
	b.await("#health", "needs attention", "1 open dead letter")
	b.await("#letters", "t:"+markup, "Unknown column 'v'")
	require.Equal(t, w.letters("")[0].URL, b.eval("document.querySelector('#letters a').href"))
	w.unlogged("ALTER TABLE t RENAME COLUMN renamed TO v")
	require.Equal(t, "0", b.eval("document.querySelectorAll('main img').length"))
	b.press("Retry t:")
	b.await("#letters", "None is open")
	b.await("#jobs", "retry", "completed")

	w.unlogged("UPDATE t SET v = '<i>2</i>'")
	b.enter("#key", "t:"+markup)
	b.await("#explanation", "stale", markup, "<i>1</i>", "<i>2</i>")
	require.Equal(t, "0", b.eval("document.querySelectorAll('main img, main i').length"))
	require.Equal(t, "TypeError", b.eval("(() => { try { document.body.innerHTML = '' } catch (e) { return e.name } })()"))
	b.press("Repair t:")
	w.awaitData("t:"+markup, `{"id":"`+markup+`","v":"<i>2</i>"}`)
	b.enter("#key", "nobody:1")
	b.await("#explanation", "no model names the key")

	b.press("Pause t")
	b.enter("#reason", "<i>a migration</i>")
	b.await("#switches", "model t", "paused", "<i>a migration</i>")
	b.press("Resume t")
	w.eventually(func() error { return equal("switches", 0, len(w.Status().Switches)) })

	require.NotContains(t, b.eval("[location.href, ...performance.getEntries().map(e => e.name)]"), testenv.Token)
	w.Kill()
	b.await("#health", "does not answer")
}

// With UNSTALE_SCREENSHOTS set to a folder, this takes docs/console.png.
func TestExtraTheConsoleShowsTheDemoAtWork(t *testing.T) {
	t.Parallel()
	schema, err := os.ReadFile("../deploy/demo/shop.sql")
	require.NoError(t, err)
	config, err := os.ReadFile("../deploy/demo/unstale.yaml")
	require.NoError(t, err)
	_, demoModels, _ := strings.Cut(string(config), "\nmodels:")
	w := start(t, string(schema)+"INSERT INTO orders SELECT i, i % 200, 4 + i % 20, 1 + i % 3, 'PAID', 35.50, 1 FROM "+numbers(1000),
		demoModels, section("proof", "{interval: 2s}"), section("limits", "{members: 10}"))
	w.commit("UPDATE orders SET status = 'PAID', version = version + 1 WHERE id = 1024")
	w.redis.Del(ctx, "user:7:unpaid")
	w.commit("INSERT INTO orders SELECT 2000 + i, 7, 3, 3, 'WAIT_PAY', 8.90, 1 FROM " + numbers(11)) // too many for the set
	b := browse(t, w.URL())
	b.await("#sign-in", "Sign in")
	w.every(100*time.Millisecond, func(i int) error {
		w.redis.Set(ctx, fmt.Sprint("product:", 1+i%2), "the application's", 0)
		_, err := w.db.Exec(fmt.Sprintf("UPDATE orders SET amount = amount + 1, version = version + 1 WHERE id = %d; UPDATE products SET sold = sold + 1 WHERE id = %d", 1+i%1000, 1+i%3))
		return err
	})
	b.enter("#token", testenv.Token)
	job := testenv.Call[api.Job](w.Unstale, "POST /v1/backfills", `{"model":"order-receipt","rate_limit":5}`)

	b.await("#letters", "user:7:unpaid")
	b.await("#jobs", "backfill", "running")
	b.await("#models", "order-detail", "merchant:{merchant_id}:totals", "100%")
	b.enter("#key", "order:detail:1024")
	b.await("#explanation", "order-detail", `"PAID"`)
	points := 2
	if screenshots != "" {
		points = 20
	}
	drawn := fmt.Sprintf("['lag', 'throughput'].every(id => (p => p.length >= %d && p.some(({y}) => y < 100))([...document.querySelector(`#${id} polyline`)?.points ?? []]))", points)
	w.eventually(func() error { return equal("both charts drawn", "true", b.eval(drawn)) })
	require.Equal(t, "key", b.eval("document.activeElement.id"))
	for scheme, background := range map[string]string{"light": "rgb(244, 246, 248)", "dark": "rgb(14, 18, 23)"} {
		b.prefer(scheme)
		require.Equal(t, background, b.eval("getComputedStyle(document.body).backgroundColor"))
		b.screenshot("console-" + scheme)
	}

	b.press("Cancel job " + job.ID)
	b.await("#jobs", "canceled")
}
