package rig

import (
	"embed"
	"encoding/json"
	"errors"
	"net"
	"path/filepath"
	"testing"
)

// MongoDB's server comes with no client, so commands go through its Java driver.
//
//go:embed mongoshell
var mongoShell embed.FS

// Mongo is a MongoDB replica set of one member, as change streams need.
type Mongo struct {
	*Process
	// URI is the value for connection.uri.
	URI string

	shell ClassPath
}

// NewMongo is StartMongo for the length of a test.
func NewMongo(t testing.TB) *Mongo {
	t.Helper()
	m, err := StartMongo()
	return adopt(t, m, err)
}

// StartMongo starts an empty server and returns when it takes writes.
func StartMongo() (*Mongo, error) {
	plugin, err := MongoConnectors()
	if err != nil {
		return nil, err
	}
	driver := ClassPath{filepath.Join(plugin, "plugin", "*")}
	classes, err := compile(mongoShell, driver)
	if err != nil {
		return nil, err
	}
	addr, err := FreeAddr()
	if err != nil {
		return nil, err
	}
	host, port, _ := net.SplitHostPort(addr)
	m := &Mongo{URI: "mongodb://" + addr + "/?directConnection=true", shell: driver.With(classes)}
	m.Process, err = StartProcess("mongod", nil, "mongod", "--dbpath", ".", "--bind_ip", host, "--port", port,
		"--nounixsocket", "--replSet", "rig", "--wiredTigerCacheSizeGB", "0.25", "--oplogSize", "64", "--quiet")
	if err != nil {
		return nil, err
	}
	// The driver waits for the server to listen.
	err = m.Command("admin", `{replSetInitiate: {_id: "rig", members: [{_id: 0, host: "`+addr+`"}]}}`, &struct{}{})
	if err == nil {
		err = m.await(m.writable)
	}
	if err != nil {
		m.Stop()
		return nil, err
	}
	return m, nil
}

func (m *Mongo) writable() error {
	var hello struct{ IsWritablePrimary bool }
	if err := m.Command("admin", "{hello: 1}", &hello); err != nil || hello.IsWritablePrimary {
		return err
	}
	return errors.New("no primary is elected")
}

// Command runs a database command, given as JSON, and decodes the reply into v.
func (m *Mongo) Command(database, command string, v any) error {
	reply, err := RunJava(m.shell, "MongoCommand", m.URI, database, command)
	if err != nil {
		return err
	}
	return json.Unmarshal(reply, v)
}
