package test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/unstale/unstale/internal/testenv"
)

// blocks returns a page's code blocks in one language.
func blocks(t *testing.T, page, language string) (found []string) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("..", page))
	require.NoError(t, err)
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(string(text), -1) {
		found = append(found, match[1])
	}
	require.NotEmpty(t, found, page)
	return found
}

// rentals has the tables and columns of Sakila that the page on models uses.
const rentals = `CREATE TABLE customer (customer_id SMALLINT UNSIGNED PRIMARY KEY, email VARCHAR(50) UNIQUE, active BOOL, password TEXT);
	CREATE TABLE film (film_id SMALLINT UNSIGNED PRIMARY KEY, title VARCHAR(128), length SMALLINT, rating ENUM('G','PG','PG-13'), KEY (rating));
	CREATE TABLE actor (actor_id SMALLINT UNSIGNED PRIMARY KEY, first_name VARCHAR(45), last_name VARCHAR(45));
	CREATE TABLE film_actor (actor_id SMALLINT UNSIGNED, film_id SMALLINT UNSIGNED, PRIMARY KEY (actor_id, film_id),
		FOREIGN KEY (actor_id) REFERENCES actor (actor_id) ON UPDATE CASCADE, FOREIGN KEY (film_id) REFERENCES film (film_id) ON UPDATE CASCADE);
	CREATE TABLE inventory (inventory_id INT PRIMARY KEY, store_id TINYINT UNSIGNED, KEY (store_id));
	CREATE TABLE rental (rental_id INT PRIMARY KEY, inventory_id INT, customer_id SMALLINT UNSIGNED, rental_date DATETIME, return_date DATETIME, KEY (customer_id));
	CREATE TABLE payment (payment_id INT PRIMARY KEY, rental_id INT, amount DECIMAL(5,2))`

func TestTheModelsInTheManualWork(t *testing.T) {
	t.Parallel()
	specs := ""
	for _, block := range blocks(t, "docs/models.md", "yaml") {
		specs += strings.TrimPrefix(block, "models:")
	}
	w := start(t, rentals, strings.Replace(specs, "min_interval: 5s", "min_interval: 1s", 1))
	own := []string{
		"rating:PG-13:page:1", "rating:PG-13:page:2:by-title", "films:newest", "cache:sakila:customer:customerId:1", "cache:sakila:customer:email:Mary@example.com",
		"films::1", "cast::SimpleKey [1, 2]", "cast::SimpleKey [1,2]",
	}
	w.plant(append(own, "rating:PG:page:1")...)
	w.commit(`INSERT INTO customer VALUES (1, 'Mary@example.com', 1, 'secret'); INSERT INTO film VALUES (1, 'Alien Center', 46, 'PG-13');
		INSERT INTO actor VALUES (1, 'Ed', 'Chase'), (2, 'Bob', 'Fawcett'); INSERT INTO film_actor VALUES (1, 1), (2, 1); INSERT INTO inventory VALUES (1, 2);
		INSERT INTO rental VALUES (1, 1, 1, '2005-05-24', NULL), (2, 1, 1, '2005-05-25', NULL); INSERT INTO payment VALUES (1, 1, 2.99)`)
	w.commit("UPDATE actor SET last_name = 'Wood' WHERE actor_id = 1; INSERT INTO payment VALUES (2, 2, 1.00)")

	w.requireData("customer:email:mary@example.com", `{"customer_id":1,"email":"Mary@example.com","active":1}`)
	w.requireData("film:1", `{"title":"Alien Center","actors":"Fawcett,Wood"}`)
	w.requireData("customer:1:open", "[2,1]")
	w.requireData("store:2:revenue", `{"revenue":"3.99"}`)
	require.Equal(t, "1=46", w.cached("rating:PG-13:longest"))
	require.Equal(t, []string{"rating:PG:page:1", "films:generation:PG-13"}, w.present(append(own, "rating:PG:page:1", "films:generation:PG-13")...))
}

func TestTheConfigsAndCommandsInTheManualWork(t *testing.T) {
	t.Parallel()
	demo := func(file string) string {
		text, err := os.ReadFile(filepath.Join("..", "deploy", "demo", file))
		require.NoError(t, err)
		return string(text)
	}
	_, specs, _ := strings.Cut(demo("unstale.yaml"), "models:")
	w := start(t, demo("shop.sql"), specs)
	for _, page := range []string{"README.md", "docs/configuration.md"} {
		file := filepath.Join(t.TempDir(), "unstale.yaml")
		servers := strings.NewReplacer("unstale:$", w.name+":$", "127.0.0.1:3306/shop", w.mysql.Address()+"/"+w.name, "127.0.0.1:6379", w.server.Address(), "127.0.0.1:7233", w.temporal.Address())
		require.NoError(t, os.WriteFile(file, []byte(servers.Replace(blocks(t, page, "yaml")[0])), 0o600))
		w.Env = []string{"MYSQL_PASSWORD=" + testenv.Password, "UNSTALE_TOKEN=" + testenv.Token}
		output, code := w.cli("doctor", "--config", file)
		require.Zero(t, code, output)
	}
	w.Job("/v1/backfills", `{"model":"order-detail"}`)
	for _, page := range []string{"docs/operations.md", "docs/api.md"} {
		commands := 0
		for line := range strings.Lines(strings.Join(blocks(t, page, "sh"), "")) {
			if args, isOurs := strings.CutPrefix(line, "unstale "); isOurs {
				commands++
				cmd := w.Command()
				cmd.Path = "/bin/sh"
				cmd.Args = []string{"sh", "-c", fmt.Sprintf("%q %s", w.Binary, args)}
				output, err := cmd.CombinedOutput()
				require.NoError(t, err, "%s%s", line, output)
			}
		}
		require.Positive(t, commands, page)
	}
}

func TestTheManualsLinksLeadSomewhere(t *testing.T) {
	t.Parallel()
	pages, _ := filepath.Glob("../docs/*.md")
	require.NotEmpty(t, pages)
	for _, page := range append(pages, "../README.md", "../CONTRIBUTING.md") {
		text, err := os.ReadFile(page)
		require.NoError(t, err)
		for _, link := range regexp.MustCompile(`\]\(([\w./-]+\.\w+)(?:#([\w-]+))?\)`).FindAllStringSubmatch(string(text), -1) {
			target, err := os.ReadFile(filepath.Join(filepath.Dir(page), link[1]))
			require.NoError(t, err, page)
			if link[2] != "" {
				require.Regexp(t, `(?im)^#+ `+strings.ReplaceAll(link[2], "-", ".")+"$", string(target), "%s links to %s", page, link[0])
			}
		}
	}
}
