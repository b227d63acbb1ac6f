package testenv

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/go-sql-driver/mysql"
	"github.com/gofrs/flock"

	"github.com/unstale/unstale/internal/process"
)

// Flavor is the MySQL under test: a name that scripts/fetch knows, or mariadb for the system's.
var Flavor = cmp.Or(os.Getenv("UNSTALE_MYSQL"), "mysql-9.6")

// MariaDB reports whether that is MariaDB.
func MariaDB() bool { return Flavor == "mariadb" }

// UsualGTIDs is whether a test that does not care gets GTIDs: 8.0 runs without, so that the matrix
// covers both.
func UsualGTIDs() bool { return Flavor != "mysql-8.0" && !MariaDB() }

// MySQL is a server.
type MySQL struct {
	server
	GTIDs bool
	// Args are used at each Start.
	Args []string
	// Root is connected as root, to no database.
	Root *sql.DB
}

// StartMySQL starts an empty server that is set up for unstale.
func StartMySQL(t T, gtids bool, args ...string) *MySQL {
	t.Helper()
	m := &MySQL{GTIDs: gtids && !MariaDB()}
	m.init(t)
	data := filepath.Join(m.Dir, "data")
	program, common := mysqld(t)
	Check(t, os.CopyFS(data, os.DirFS(blankData(t))))
	m.Args = append(common, "--datadir="+data, "--socket="+filepath.Join(os.TempDir(), fmt.Sprintf("unstale-%d.sock", m.Port)), "--tmpdir="+m.Dir,
		"--bind-address=127.0.0.1", fmt.Sprint("--port=", m.Port), fmt.Sprint("--server-id=", m.Port), "--log-bin=binlog", "--relay-log=relay",
		"--binlog-format=ROW", "--binlog-row-metadata=FULL", "--log-slave-updates", "--sync-binlog=0", "--innodb-flush-log-at-trx-commit=2",
		"--performance-schema=OFF", "--max-connections=1000", "--character-set-server=utf8mb4", "--loose-mysqlx=OFF", "--skip-name-resolve")
	if !MariaDB() {
		m.Args = append(m.Args, "--gtid-mode="+map[bool]string{true: "ON", false: "OFF"}[gtids], "--enforce-gtid-consistency=ON")
	}
	m.Args = append(m.Args, args...)
	t.Cleanup(func() {
		for _, suffix := range []string{"", ".lock"} {
			_ = os.Remove(filepath.Join(os.TempDir(), fmt.Sprintf("unstale-%d.sock%s", m.Port, suffix)))
		}
	})
	m.Root = m.Open(t, "")
	m.start = func() (*process.Child, error) { return process.Start(filepath.Join(m.Dir, "log"), program, m.Args...) }
	m.ready = m.Root.PingContext
	m.Start()
	return m
}

func mysqld(t T) (program string, args []string) {
	t.Helper()
	args = []string{"--no-defaults", "--loose-innodb-redo-log-capacity=16M", "--innodb-doublewrite=OFF"}
	if os.Geteuid() == 0 {
		args = append(args, "--user=root")
	}
	if MariaDB() {
		return Program(t, Flavor, "mariadbd"), append(args, "--innodb-log-file-size=16M")
	}
	return Program(t, Flavor, "mysqld"), args
}

// blankData returns a data directory to copy. Making one takes seconds, so it is kept.
func blankData(t T) string {
	t.Helper()
	prefix := filepath.Join(Root(), ".servers", Flavor)
	dir := filepath.Join(prefix, "blank")
	lock := flock.New(filepath.Join(prefix, "blank.lock"))
	Check(t, lock.Lock())
	defer func() { _ = lock.Close() }()
	if _, err := os.Stat(dir); err == nil {
		return dir
	}
	Check(t, os.RemoveAll(dir+".new"))
	program, args := mysqld(t)
	init := filepath.Join(t.TempDir(), "init.sql")
	Check(t, os.WriteFile(init, []byte("CREATE USER root@'127.0.0.1';\nGRANT ALL ON *.* TO root@'127.0.0.1' WITH GRANT OPTION;\n"), 0o644))
	if MariaDB() {
		program, _ = filepath.EvalSymlinks(Program(t, Flavor, "mariadb-install-db")) // it finds its files by its own path
		args = append(args, "--auth-root-authentication-method=normal", "--skip-test-db", "--skip-name-resolve")
	} else {
		args = append(args, "--initialize-insecure", "--init-file="+init)
	}
	if output, err := exec.Command(program, append(args, "--datadir="+dir+".new")...).CombinedOutput(); err != nil {
		t.Fatalf("initialize MySQL: %v\n%s", err, output)
	}
	_ = os.Remove(filepath.Join(dir+".new", "auto.cnf")) // each copy makes up its own UUID
	Check(t, os.Rename(dir+".new", dir))
	return dir
}

// Open connects as root. A call may contain several statements.
func (m *MySQL) Open(t T, database string) *sql.DB {
	t.Helper()
	return OpenMySQL(t, m.Address(), database)
}

// OpenMySQL is Open, for any address.
func OpenMySQL(t T, address, database string) *sql.DB {
	t.Helper()
	c := mysql.NewConfig()
	c.Net = "tcp"
	c.Addr = address
	c.User = "root"
	c.DBName = database
	c.MultiStatements = true
	c.InterpolateParams = true
	c.Logger = &mysql.NopLogger{}
	connector, err := mysql.NewConnector(c)
	Check(t, err)
	db := sql.OpenDB(connector)
	db.SetMaxIdleConns(32)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

// Exec runs statements that must succeed.
func Exec(t T, db *sql.DB, query string, args ...any) {
	t.Helper()
	if _, err := db.ExecContext(context.Background(), query, args...); err != nil {
		t.Fatalf("%.300s: %v", query, err)
	}
}

// Rows returns a query's rows as text, with NULL as "NULL".
func Rows(t T, db *sql.DB, query string, args ...any) (all [][]string) {
	t.Helper()
	rows, err := db.QueryContext(context.Background(), query, args...)
	if err != nil {
		t.Fatalf("%.300s: %v", query, err)
	}
	defer func() { _ = rows.Close() }()
	names, err := rows.Columns()
	Check(t, err)
	for rows.Next() {
		values := make([]sql.NullString, len(names))
		cells := make([]any, len(names))
		row := make([]string, len(names))
		for i := range cells {
			cells[i] = &values[i]
		}
		Check(t, rows.Scan(cells...))
		for i, v := range values {
			row[i] = v.String
			if !v.Valid {
				row[i] = "NULL"
			}
		}
		all = append(all, row)
	}
	Check(t, rows.Err())
	return all
}

// Password is that of the users which unstale runs as. It contains characters that are special in URLs.
const Password = "p@ss:w#rd/1"

// Database makes a database, and a user of the same name with just the grants in deploy/. It
// returns a connection as root.
func (m *MySQL) Database(t T, name string) *sql.DB {
	t.Helper()
	grants, err := os.ReadFile(filepath.Join(Root(), "deploy", "mysql-grants.sql"))
	Check(t, err)
	own := strings.NewReplacer("'unstale'", "'"+name+"'", "shop.", name+".", "change-me", Password).Replace(string(grants))
	Exec(t, m.Root, "CREATE DATABASE "+name+"; "+strings.TrimSpace(own))
	return m.Open(t, name)
}

// URL is that of a Database.
func (m *MySQL) URL(database string) string { return MySQLURL(m.Address(), database) }

// MySQLURL is URL, for any address.
func MySQLURL(address, database string) string {
	return fmt.Sprintf("mysql://%s:%s@%s/%[1]s", database, Password, address)
}

// End is the end of the binlog, as FILE:OFFSET.
func (m *MySQL) End(t T) string {
	t.Helper()
	files := Rows(t, m.Root, "SHOW BINARY LOGS")
	return files[len(files)-1][0] + ":" + files[len(files)-1][1]
}

// Follow makes the server a replica of primary, from the start of its log, and some seconds behind.
func (m *MySQL) Follow(t T, primary *MySQL, delay int) {
	t.Helper()
	change := "CHANGE REPLICATION SOURCE TO SOURCE_HOST='127.0.0.1', SOURCE_PORT=%d, SOURCE_USER='root', SOURCE_DELAY=%d, SOURCE_CONNECT_RETRY=1"
	if MariaDB() {
		change = strings.NewReplacer("REPLICATION SOURCE", "MASTER", "SOURCE_", "MASTER_").Replace(change)
	} else {
		change += ", SOURCE_SSL=0, SOURCE_AUTO_POSITION=" + map[bool]string{true: "1", false: "0"}[m.GTIDs]
	}
	Exec(t, m.Root, fmt.Sprintf(change, primary.Port, delay)+"; START REPLICA")
}
