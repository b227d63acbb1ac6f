package main

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// A workload is a table, a backlog of changes to it, and the models that are timed on those.
type workload struct {
	group, name, about string
	rows               int
	// schema makes the table orders, fill is what goes into it for each row number i, and then runs last.
	schema, fill, then string
	// commits gives the backlog's statements, which change so many rows in all.
	commits  func(i int) string
	count    int
	changes  int
	tables   string // that the baseline follows
	variants []variant

	noGTIDs, cluster, delayed bool
}

// A variant is one config.
type variant struct {
	name, models string
	temporal     string // further settings
	// expect is a query for keys, each with a text that its value must contain, or its count of
	// members, or NULL if it must be gone. Those are planted first.
	expect string
	warm   bool // the other keys are planted too, as old entries
}

const (
	orderColumns = `user_id INT NOT NULL, merchant_id INT NOT NULL, status VARCHAR(16) NOT NULL, amount DECIMAL(10,2) NOT NULL,
		note VARCHAR(100) NOT NULL, version INT NOT NULL, updated_at TIMESTAMP(3) NOT NULL DEFAULT NOW(3) ON UPDATE NOW(3)`
	orders      = "CREATE TABLE orders (id BIGINT PRIMARY KEY, " + orderColumns + ", KEY (user_id), KEY (merchant_id))"
	orderValues = "1 + i DIV 10, 1 + i % 1000, 'WAIT_PAY', i % 10000 / 7, CONCAT('Leave it with the neighbour at number ', i, ', and ring twice'), 1, NOW(3)"
	touch       = "UPDATE orders SET version = version + 1, status = 'PAID' WHERE "
)

func model(key, rest string) string {
	return fmt.Sprintf("{m: {table: orders, key: %q, %s}}", key, rest)
}

// both returns an upsert and an invalidate variant for a key, which keySQL spells.
func both(key, keySQL string) []variant {
	return []variant{
		{name: "upsert", models: model(key, "strategy: upsert"), expect: "SELECT " + keySQL + `, CONCAT('"version":', version, ',') FROM orders WHERE version > 1`},
		{name: "invalidate", models: model(key, "strategy: invalidate"), expect: "SELECT " + keySQL + ", NULL FROM orders WHERE version > 1"},
	}
}

func byID() []variant { return both("order:{id}", "CONCAT('order:', id)") }

// distinct changes each row once, 100 to a commit, in the order of the column n.
func distinct(group, name, about string, rows int, n string) workload {
	rows = scaled(rows)
	return workload{
		group: group, name: name, about: about, rows: rows, schema: orders, fill: "i, " + orderValues, count: rows / 100, changes: rows, tables: `shop\.orders`, variants: byID(),
		commits: func(i int) string { return fmt.Sprintf("%s%s BETWEEN %d AND %d", touch, n, 100*i+1, 100*i+100) },
	}
}

func zipf(group, name string, commits, rows int) workload {
	w := distinct(group, name, "single-row commits, Zipf (s = 1.1) over the table", rows, "id")
	draw := rand.NewZipf(rand.New(rand.NewPCG(1, 1)), 1.1, 1, uint64(w.rows-1))
	w.count = scaled(commits)
	w.changes = w.count
	w.commits = func(int) string { return fmt.Sprint(touch, "id = ", 1+draw.Uint64()*7919%uint64(w.rows)) } // hot rows lie apart
	return w
}

func workloads() []workload {
	return append([]workload{
		zipf("backlogs", "zipf", 300_000, 500_000),
		distinct("backlogs", "distinct", "distinct rows, 100 to a commit", 500_000, "id"),
		strategies(),
		huge(),
	}, wide()...)
}

func huge() workload {
	w := distinct("limits", "huge", "in one transaction", 5_000_000, "id")
	w.count = 1
	w.commits = func(int) string { return touch + "TRUE" }
	w.variants[0].warm = true // a bulk change refreshes only what is cached
	return w
}

func strategies() workload {
	w := distinct("strategies", "strategies", "distinct rows, ten to a user", 100_000, "id")
	const ofUser = " FROM orders WHERE user_id = :user_id"
	perUser := func(name, rest, want string) variant {
		return variant{name: name, models: model("user:{user_id}", rest), expect: "SELECT CONCAT('user:', user_id), " + want + " FROM orders GROUP BY user_id"}
	}
	w.variants = append(w.variants,
		perUser("rebuild", "strategy: rebuild, query: 'SELECT SUM(version) AS n"+ofUser+"'", `CONCAT('"n":"', SUM(version), '"')`),
		perUser("list", "strategy: rebuild, rows: many, query: 'SELECT id"+ofUser+" ORDER BY id DESC'", "CONCAT('[', GROUP_CONCAT(id ORDER BY id DESC), ']')"),
		perUser("set", "strategy: set, member: '{id}', where: \"status = 'PAID'\"", "COUNT(*)"),
		perUser("sorted_set", "strategy: sorted_set, member: '{id}', score: amount", "COUNT(*)"),
		perUser("generation", "strategy: generation", "'1'"),
		variant{name: "pattern", models: model("user:{user_id}:{*}", "strategy: invalidate"), expect: "SELECT DISTINCT CONCAT('user:', user_id, ':1'), NULL FROM orders"},
		variant{
			name: "aggregate", models: model("merchant:{merchant_id}", "strategy: rebuild, min_interval: 1s, query: 'SELECT SUM(version) AS n FROM orders WHERE merchant_id = :merchant_id'"),
			expect: `SELECT CONCAT('merchant:', merchant_id), CONCAT('"n":"', SUM(version), '"') FROM orders GROUP BY merchant_id`,
		})
	return w
}

// wide are the shapes that the service was not tuned on.
func wide() []workload {
	const rows = 200_000
	keyed := func(name, about, columns, values, key, keySQL string) workload {
		w := distinct("wide", name, about, rows, "n")
		w.schema = "CREATE TABLE orders (n INT UNIQUE, " + columns + ", " + orderColumns + ")"
		w.fill = "i, " + values + ", " + orderValues
		w.variants = both(key, keySQL)
		return w
	}
	with := func(w workload, change func(*workload)) workload {
		change(&w)
		return w
	}
	var columns, values, tables, specs []string
	for i := range 52 {
		columns = append(columns, fmt.Sprintf("c%d %s", i, []string{"INT", "VARCHAR(20)"}[i%2]))
		values = append(values, fmt.Sprint("i + ", i))
	}
	for i := range 199 {
		tables = append(tables, fmt.Sprintf("CREATE TABLE orders%d LIKE orders; INSERT INTO orders%[1]d SELECT * FROM orders LIMIT 1000", i))
		specs = append(specs, fmt.Sprintf(`m%d: {table: orders%[1]d, key: "order%[1]d:{id}", strategy: upsert}`, i))
	}
	others := func(w *workload, every int) { // all but each so many commits go to the other tables
		own := w.commits
		w.then = strings.Join(tables, "; ")
		w.commits = func(i int) string {
			if i%every == 0 {
				return own(i)
			}
			return strings.Replace(touch, "orders", fmt.Sprint("orders", i%199), 1) + fmt.Sprint("id = ", 1+i/199%1000)
		}
	}
	return []workload{
		keyed("scattered", "ids far apart", "id BIGINT PRIMARY KEY", "i * 2654435761 % 4294967296", "order:{id}", "CONCAT('order:', id)"),
		keyed("composite", "a key of two columns", "a INT, b INT, PRIMARY KEY (a, b)", "i DIV 7, i % 7", "order:{a}:{b}", "CONCAT('order:', a, ':', b)"),
		keyed("string", "a string key", "code VARCHAR(30) PRIMARY KEY", "CONCAT('sku-', CRC32(i), '-', i)", "order:{code}", "CONCAT('order:', code)"),
		keyed("uuid", "a binary UUID key", "id BINARY(16) PRIMARY KEY", "UNHEX(LEFT(SHA2(i, 256), 32))", "order:{id|uuid}", "CONCAT('order:', BIN_TO_UUID(id))"),
		keyed("columns", "60 columns", "id INT PRIMARY KEY, "+strings.Join(columns[1:], ", "), "i, "+strings.Join(values[1:], ", "), "order:{id}", "CONCAT('order:', id)"),
		with(keyed("large", "10 KB rows", "id INT PRIMARY KEY, body TEXT", "i, REPEAT(SHA2(i, 256), 160)", "order:{id}", "CONCAT('order:', id)"), func(w *workload) {
			w.rows /= 10
			w.count /= 10
			w.changes /= 10
		}),
		with(zipf("wide", "models", 100_000, 10_000), func(w *workload) {
			others(w, 200)
			w.about = "single-row commits to 200 tables, each with a model"
			w.tables = `shop\.orders.*`
			w.variants = w.variants[:1]
			w.variants[0].models = "{" + strings.Join(specs, ", ") + ", " + w.variants[0].models[1:]
		}),
		with(zipf("wide", "noise", 100_000, 10_000), func(w *workload) {
			others(w, 20)
			w.about = "single-row commits, 95% of them to tables without a model"
			w.tables = `shop\.orders$`
		}),
		with(distinct("wide", "warm", "unstale's keys have old entries; the baseline's are absent", rows, "id"), func(w *workload) {
			w.variants = w.variants[:1]
			w.variants[0].warm = true
		}),
		with(distinct("wide", "nogtids", "GTIDs off", rows, "id"), func(w *workload) { w.noGTIDs = true }),
		with(distinct("wide", "cluster", "a Cluster of three", rows, "id"), func(w *workload) { w.cluster = true }),
		with(distinct("wide", "delay", "2 ms to MySQL and Redis, 20 ms to Temporal", rows, "id"), func(w *workload) { w.delayed = true }),
		with(zipf("wide", "unlimited", 1000, 10_000), func(w *workload) {
			w.variants = append(w.variants[:1], w.variants[0])
			w.variants[1].name = "unlimited"
			w.variants[1].temporal = ", workflows_per_second: unlimited"
		}),
	}
}
