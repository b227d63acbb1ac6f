package propose

import (
	"cmp"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/unstale/unstale/internal/config"
)

// The variables that stand for passwords in a drafted config.
const (
	MySQLPassword = "MYSQL_PASSWORD"
	RedisPassword = "REDIS_PASSWORD"
)

// Servers writes the start of a config, with a variable in the place of each password.
func Servers(mysql, redis config.URL) string {
	return fmt.Sprintf(`# Drafted by unstale init. Read each model, then run unstale doctor and unstale serve --dry-run.
mysql:
  url: %q
  # replicas: []               # URLs of the replicas that applications read
redis:
  url: %q
# temporal:
#   address: 127.0.0.1:7233    # without one, serve runs Temporal's dev server
`, withVariable(mysql, MySQLPassword), withVariable(redis, RedisPassword))
}

func withVariable(u config.URL, variable string) string {
	login := url.PathEscape(u.User)
	if u.Password != "" {
		login += ":${" + variable + "}"
	}
	if login != "" {
		login += "@"
	}
	address := strings.TrimSuffix(strings.Join(u.Hosts, ",")+"/"+url.PathEscape(u.Path), "/")
	return strings.TrimSuffix(u.Scheme+"://"+login+address+"?"+u.Query.Encode(), "?")
}

// String writes the models section.
func (d *Draft) String() string {
	var text strings.Builder
	text.WriteString(`
# These are guesses from the names of keys. invalidate deletes a key when its row changes, so remove
# any model whose keys hold what the application cannot load again. If a value also holds data from
# other tables, add those under watch.
models:
`)
	for _, m := range d.Models {
		note := cmp.Or(map[int]string{0: "an example: no key in Redis was recognised", 1: "1 sampled key"}[m.Matches], fmt.Sprint(m.Matches, " sampled keys"))
		fmt.Fprintf(&text, "  %s:  # %s\n    table: %s\n    key: %s\n    strategy: %s\n", quote(m.Name), note, quote(m.Table), quote(m.Key[0]), m.Strategy)
	}
	if len(d.Left) > 0 {
		text.WriteString("\n# Left alone, because they name no table or look like the application's own state:\n#   " + strings.Join(d.Left, "\n#   ") + "\n")
	}
	return text.String()
}

// quote writes text so that neither YAML nor the expansion of variables reads anything into it.
func quote(text string) string {
	if strings.Trim(text, "abcdefghijklmnopqrstuvwxyz_-") == "" && text != "null" && !strings.HasPrefix(text, "-") {
		return text
	}
	return strconv.Quote(strings.ReplaceAll(text, "${", "$${"))
}
