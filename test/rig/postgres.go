package rig

import (
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// PostgresUser is the superuser, who needs no password, and its database.
const PostgresUser = "postgres"

// nobody is the user and group that run PostgreSQL for root, whom it refuses.
const nobody = 65534

// Postgres is a PostgreSQL server that allows logical replication.
type Postgres struct {
	*Process
	Host, Port string

	programs string
}

// NewPostgres is StartPostgres for the length of a test.
func NewPostgres(t testing.TB) *Postgres {
	t.Helper()
	db, err := StartPostgres()
	return adopt(t, db, err)
}

// StartPostgres starts an empty server and returns when it answers.
func StartPostgres() (*Postgres, error) {
	programs, err := postgresPrograms()
	if err != nil {
		return nil, err
	}
	addr, err := FreeAddr()
	if err != nil {
		return nil, err
	}
	db := &Postgres{programs: programs}
	db.Host, db.Port, _ = net.SplitHostPort(addr)
	if db.Process, err = newProcess("postgres"); err != nil {
		return nil, err
	}
	if err := db.start(); err != nil {
		db.Stop()
		return nil, err
	}
	return db, nil
}

// postgresPrograms finds the folder of the server's programs, which Debian keeps off the PATH.
func postgresPrograms() (string, error) {
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/postgres") // the pattern is valid
	if onPath, err := exec.LookPath("postgres"); err == nil {
		found = append(found, onPath)
	}
	if len(found) == 0 {
		return "", errors.New("install PostgreSQL: its server is not on the PATH or in /usr/lib/postgresql")
	}
	server, err := filepath.EvalSymlinks(found[len(found)-1])
	return filepath.Dir(server), err
}

func (db *Postgres) start() error {
	var asUser []string
	if os.Geteuid() == 0 {
		if err := os.Chown(db.dir, nobody, nobody); err != nil {
			return err
		}
		id := strconv.Itoa(nobody)
		asUser = []string{"setpriv", "--reuid", id, "--regid", id, "--clear-groups", "--pdeathsig", "KILL"}
	}
	argv := slices.Concat(asUser, []string{filepath.Join(db.programs, "initdb"),
		"--pgdata=data", "--username=" + PostgresUser, "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync"})
	initdb := exec.Command(argv[0], argv[1:]...)
	initdb.Dir = db.dir
	if _, err := Output(initdb); err != nil {
		return err
	}
	db.argv = slices.Concat(asUser, []string{filepath.Join(db.programs, "postgres"), "-D", "data", "-h", db.Host, "-p", db.Port,
		"--unix_socket_directories=", "--wal_level=logical", "--max_replication_slots=64", "--fsync=off"})
	if err := db.launch(); err != nil {
		return err
	}
	return db.await(func() error { return db.Exec("SELECT 1") })
}

// Command prepares psql to run statements.
func (db *Postgres) Command(sql string) *exec.Cmd {
	return exec.Command(filepath.Join(db.programs, "psql"), "--no-psqlrc", "--quiet", "--no-align", "--tuples-only",
		"--host", db.Host, "--port", db.Port, "--username", PostgresUser, "--dbname", PostgresUser, "--command", sql)
}

// Query returns the rows of a query, with "|" between columns.
func (db *Postgres) Query(sql string) ([]string, error) {
	output, err := Output(db.Command(sql))
	return strings.FieldsFunc(string(output), func(r rune) bool { return r == '\n' }), err
}

// Exec runs statements in one transaction.
func (db *Postgres) Exec(sql string) error {
	_, err := db.Query(sql)
	return err
}

// Stop ends the server and removes its data.
func (db *Postgres) Stop() {
	if db.Running() {
		db.Signal(syscall.SIGQUIT) // SIGKILL would leave its shared memory behind
		_, _ = db.WaitExit()       // it is killed next
	}
	db.Process.Stop()
}

// Debezium returns the config of a connector that captures a table into the topic
// <name>.public.<table>. Its replication slot and publication are named after the table.
func (db *Postgres) Debezium(name, table string) map[string]string {
	return map[string]string{
		"connector.class":   "io.debezium.connector.postgresql.PostgresConnector",
		"database.hostname": db.Host, "database.port": db.Port,
		"database.user": PostgresUser, "database.password": "not-checked", "database.dbname": PostgresUser,
		"plugin.name": "pgoutput", "slot.name": table,
		"publication.name": table, "publication.autocreate.mode": "filtered",
		"topic.prefix": name, "table.include.list": "public." + table,
	}
}
