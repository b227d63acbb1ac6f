package config

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"strconv"
	"strings"
)

// URL is a server's address. Its password may hold @, :, # or / as they are: the last @ ends it.
type URL struct {
	Scheme   string
	User     string
	Password Secret
	Hosts    []string // each with its port
	Path     string   // without the leading slash
	Query    url.Values
}

var defaultPorts = map[string]string{"mysql": "3306", "redis": "6379", "rediss": "6379"}

// UnmarshalText implements encoding.TextUnmarshaler. Its errors quote nothing, for the password's sake.
func (u *URL) UnmarshalText(text []byte) error {
	scheme, rest, _ := strings.Cut(strings.TrimSpace(string(text)), "://")
	*u = URL{Scheme: strings.ToLower(scheme)}
	if defaultPorts[u.Scheme] == "" {
		*u = URL{}
		return errors.New("must be a URL that starts with mysql:// for MySQL, and with redis:// or rediss:// for Redis")
	}
	if at := strings.LastIndexByte(rest, '@'); at >= 0 {
		user, password, _ := strings.Cut(rest[:at], ":")
		u.User = unescape(user)
		u.Password = Secret(unescape(password))
		rest = rest[at+1:]
	}
	rest, query, _ := strings.Cut(rest, "?")
	hosts, path, _ := strings.Cut(rest, "/")
	u.Path = unescape(strings.TrimSuffix(path, "/"))
	for host := range strings.SplitSeq(hosts, ",") {
		name, port, err := net.SplitHostPort(strings.TrimSpace(host))
		if err != nil {
			name = strings.Trim(host, " []")
			port = defaultPorts[u.Scheme]
		}
		if _, err := strconv.ParseUint(port, 10, 16); err != nil || name == "" || strings.ContainsAny(name, "() ") {
			return errors.New("the host must be written as name or name:port, after the last @")
		}
		u.Hosts = append(u.Hosts, net.JoinHostPort(name, port))
	}
	var err error
	if u.Query, err = url.ParseQuery(query); err != nil {
		return errors.New("the parameters after ? must be name=value, joined by &")
	}
	return nil
}

// unescape decodes %40 and the like. Text with a stray % was not encoded, and stays as it is.
func unescape(s string) string {
	if plain, err := url.PathUnescape(s); err == nil {
		return plain
	}
	return s
}

// String leaves out the password.
func (u URL) String() string {
	return strings.TrimSuffix(u.Scheme+"://"+strings.Join(u.Hosts, ",")+"/"+u.Path, "/")
}

var variable = regexp.MustCompile(`\$\$\{|\$\{(\w+)(:-[^}]*)?\}`)

// expand replaces ${VAR} and ${VAR:-default}; $${ is a literal ${. A variable within a URL's user
// or password is taken exactly as it is.
func expand(text string, isURL bool, env func(string) (string, bool)) (string, error) {
	var out strings.Builder
	done := 0
	for _, m := range variable.FindAllStringSubmatchIndex(text, -1) {
		out.WriteString(text[done:m[0]])
		done = m[1]
		if m[2] < 0 {
			out.WriteString("${")
			continue
		}
		name := text[m[2]:m[3]]
		value, set := env(name)
		if value == "" && m[4] >= 0 {
			value = text[m[4]+len(":-") : m[5]]
		} else if !set {
			return "", fmt.Errorf("the environment variable %s is not set; set it, give a default as ${%[1]s:-value}, or write $${ for a literal ${", name)
		}
		if isURL && strings.Contains(text[:m[0]], "://") && strings.Contains(text[m[1]:], "@") {
			value = strings.ReplaceAll(value, "%", "%25")
		}
		out.WriteString(value)
	}
	return out.String() + text[done:], nil
}
