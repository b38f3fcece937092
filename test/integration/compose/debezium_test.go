//go:build integration && plugins

package compose_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/penstock-connect/penstock/test/rig"
)

func TestDebeziumWalkThrough(t *testing.T) {
	services := loadServices(t, debeziumExample)
	kafka, db := rig.NewKafka(t, rig.KafkaOptions{}), rig.NewPostgres(t)
	addr, err := rig.FreeAddr()
	rig.Check(t, err)
	c := cluster{dir: t.TempDir(), workers: map[string]string{"worker": addr}}
	c.moved = strings.NewReplacer(append(kafkaMoves(t, kafka),
		"docker compose exec postgres psql", "'"+db.Command("").Path+"' --host "+db.Host+" --port "+db.Port,
		`"database.hostname": "postgres"`, `"database.hostname": "`+db.Host+`"`, `"5432"`, `"`+db.Port+`"`,
		"localhost:"+services["worker"].Ports[0].Published, addr,
		"/opt/", c.dir+"/opt/", "/src/", root+"/packaging/", "/example/", root+"/"+debeziumExample+"/",
	)...)
	connector := c.moved.Replace(readFile(t, debeziumExample+"/connector.json"))
	rig.Check(t, os.WriteFile(filepath.Join(c.dir, "connector.json"), []byte(connector), 0o644))

	for _, command := range []string{loadImage(t, "kafka-libs").run, strings.Join(services["plugins"].Command, " ")} {
		args, isMaven := strings.CutPrefix(command, "mvn ")
		if !isMaven {
			t.Fatalf("want a Maven command, got %q", command)
		}
		rig.Check(t, rig.RunMaven(strings.Fields(c.moved.Replace(args))...))
	}
	rig.Eventually(t, rig.Patience, c.startWorker(t, "worker", services["worker"]))
	c.followPage(t, debeziumExample+"/README.md")
}
