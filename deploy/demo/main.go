// Command demo starts MySQL, Redis, Temporal and unstale on free loopback ports, and shows them at
// work. It exits with 1 if a step does not hold.
package main

import (
	"context"
	"database/sql"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"golang.org/x/term"

	"github.com/unstale/unstale/api"
	"github.com/unstale/unstale/internal/temporal"
	"github.com/unstale/unstale/internal/testenv"
	"github.com/unstale/unstale/models"
)

var (
	//go:embed shop.sql
	schema string
	//go:embed unstale.yaml
	config string

	ctx = context.Background()
)

const orderKey = "order:detail:1024"

type demo struct {
	*testenv.Script
	mysql    *testenv.MySQL
	db       *sql.DB
	redis    *testenv.Redis
	unstale  *testenv.Unstale
	temporal client.Client
	info     temporal.Info
}

func main() {
	var exitCode atomic.Int32 // an interrupt is a failure until every step has held
	exitCode.Store(1)
	d := &demo{Script: testenv.NewScript(func() int { return int(exitCode.Load()) })}
	d.start()
	d.pay()
	d.outage()
	d.replay()
	d.reconcile()
	exitCode.Store(0)

	step("Every step held.")
	show("API", "%s, with the header Authorization: Bearer %s", d.unstale.URL(), testenv.Token)
	show("Temporal UI", "%s", d.info.UI)
	if term.IsTerminal(int(os.Stdout.Fd())) {
		show("MySQL", "mysql -h 127.0.0.1 -P %d -u root shop", d.mysql.Port)
		show("Redis", ".servers/default/bin/redis-cli -p %d", d.redis.Port)
		show("CLI", "bin/unstale status --config %s", d.unstale.ConfigFile())
		fmt.Println("\nPress Ctrl-C to stop them all.")
		select {}
	}
	d.Exit(0)
}

func step(title string) { fmt.Printf("\n%s\n", title) }

func show(label, format string, args ...any) {
	fmt.Printf("  %-12s %s\n", label, fmt.Sprintf(format, args...))
}

func (d *demo) start() {
	fmt.Println("Starting MySQL, Redis, and unstale with Temporal's dev server…")
	d.mysql = testenv.StartMySQL(d, testenv.UsualGTIDs())
	d.redis = testenv.StartRedis(d)
	d.db = d.mysql.Database(d, "shop")
	testenv.Exec(d, d.db, schema)
	d.unstale = testenv.NewUnstale(d, filepath.Join(testenv.Root(), "bin", "unstale"), config)
	d.unstale.Env = []string{"MYSQL_URL=" + d.mysql.URL("shop"), "REDIS_URL=" + d.redis.URL()}
	d.unstale.Start()
	d.Cleanup(d.unstale.Stop)
	d.unstale.Sync()
	d.info = d.unstale.Status().Temporal
	d.temporal = testenv.DialTemporal(d, d.info.Address)
}

func (d *demo) exec(statement string) {
	show("SQL", "%s", statement)
	testenv.Exec(d, d.db, statement)
}

// await waits until a key's value holds some text, and shows it.
func (d *demo) await(key, text string) (took time.Duration) {
	for start := time.Now(); ; time.Sleep(200 * time.Microsecond) {
		value := d.redis.Client.Get(ctx, key).Val()
		took = time.Since(start)
		if strings.Contains(value, text) {
			show("Redis", "%s = %s", key, value)
			return took
		} else if took > time.Minute {
			d.Fatalf("%s holds %q, without %s", key, value, text)
		}
	}
}

// showApplied shows the newest ApplyChanges that has completed.
func (d *demo) showApplied() {
	testenv.Eventually(d, func() error {
		query := "WorkflowType = '" + models.ApplyWorkflow + "' AND ExecutionStatus = 'Completed'"
		list, err := d.temporal.ListWorkflow(ctx, &workflowservice.ListWorkflowExecutionsRequest{Query: query})
		if len(list.GetExecutions()) == 0 {
			return errors.Join(err, errors.New("no workflow has completed"))
		}
		show("Workflow", "%s", d.info.Link(list.GetExecutions()[0].GetExecution().GetWorkflowId()))
		return nil
	})
}

// showRetries follows the status of a stuck model to its workflow, and shows that at its third attempt.
func (d *demo) showRetries(model string) {
	testenv.Eventually(d, func() error {
		all := d.unstale.Status().Models
		stuck := all[slices.IndexFunc(all, func(m api.ModelStatus) bool { return m.Name == model })].Stuck
		if stuck == nil {
			return errors.New(model + " is not stuck")
		}
		described, err := d.temporal.DescribeWorkflow(ctx, stuck.Workflow, "")
		if err != nil {
			return err
		}
		for _, activity := range described.RawResponse.GetPendingActivities() {
			if activity.GetAttempt() >= 3 {
				show("Workflow", "%s", stuck.URL)
				show("Retrying", "attempt %d: %s", activity.GetAttempt(), activity.GetLastFailure().GetMessage())
				return nil
			}
		}
		return errors.New("the workflow is not retrying")
	})
}

func (d *demo) pay() {
	step("1. An order is paid.")
	d.exec("UPDATE orders SET status = 'PAID', version = version + 1 WHERE id = 1024")
	show("Took", "%.1f ms from the commit", d.await(orderKey, `"PAID"`).Seconds()*1000)
	d.showApplied()
	d.unstale.Sync()
	d.await("order:receipt:1024", `"name":"Kettle"`)
	d.await("merchant:3:totals", `"revenue":"234.50"`)
	unpaid := d.redis.Client.SMembers(ctx, "user:7:unpaid").Val()
	show("Redis", "user:7:unpaid = %v", unpaid)
	if fmt.Sprint(unpaid) != "[1023]" {
		d.Fatalf("only order 1023 should be unpaid")
	}
}

func (d *demo) outage() {
	step("2. Redis stops, and the order ships meanwhile.")
	testenv.Check(d, d.redis.Client.Save(ctx).Err())
	d.redis.Kill()
	d.exec("UPDATE orders SET status = 'SHIPPED', version = version + 1 WHERE id = 1024")
	d.showRetries("order-detail")

	step("3. Redis comes back from its snapshot, which says PAID.")
	d.redis.Start()
	show("Healed", "%.1f s after Redis returned", d.await(orderKey, `"SHIPPED"`).Seconds())
	d.unstale.Sync()
}

// job starts one, and shows the curl command that does the same.
func (d *demo) job(path, body string) api.Job {
	show("Request", "curl -H 'Authorization: Bearer %s' -d '%s' %s%s", testenv.Token, body, d.unstale.URL(), path)
	return d.unstale.Job(path, body)
}

func (d *demo) replay() {
	step("4. Someone flushes Redis, and a replay of the last 15 minutes fills it again.")
	testenv.Check(d, d.redis.Client.FlushAll(ctx).Err())
	p := d.job("/v1/replays", `{"from":"15m","models":["order-detail"]}`).Progress
	show("Job", "%d transactions, %d keys published", p.Transactions, p.Published)
	d.await(orderKey, `"SHIPPED"`)
}

func (d *demo) reconcile() {
	step("5. A fix by hand skips the binlog, and a reconciliation finds it.")
	d.exec("SET sql_log_bin = 0; UPDATE orders SET amount = 189.00 WHERE id = 1024; SET sql_log_bin = 1")
	p := d.job("/v1/reconciliations", `{"model":"order-detail"}`).Progress
	if p.Drift != (models.Drift{Stale: 1}) {
		d.Fatalf("the reconciliation found %+v, not one stale key", p.Drift)
	}
	show("Job", "%s was %s, and is repaired", p.Samples[0].Key, p.Samples[0].Verdict)
	d.await(orderKey, `"189.00"`)
}
