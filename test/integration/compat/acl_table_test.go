//go:build integration

package compat

import (
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-connect/penstock/test/rig"
)

const (
	loginListener = "LOGIN"
	loginModule   = "org.apache.kafka.common.security.plain.PlainLoginModule required"
	password      = "s3cret"
	users         = 1000
)

func withAuthorizer() rig.KafkaOptions {
	jaas := loginModule
	for i := range users {
		jaas += fmt.Sprintf(" user_u%d=%q", i, password)
	}
	return rig.KafkaOptions{Listeners: []rig.Listener{{Name: loginListener, Protocol: "SASL_PLAINTEXT"}}, Properties: settings{
		"authorizer.class.name":                      "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		"super.users":                                "User:ANONYMOUS",
		"sasl.enabled.mechanisms":                    "PLAIN",
		"listener.name.login.plain.sasl.jaas.config": jaas + ";",
	}}
}

var usersTaken atomic.Int32

// newUser returns a user who has no rights yet.
func newUser() string { return fmt.Sprint("u", usersTaken.Add(1)) }

func login(prefix, user string) settings {
	return settings{
		prefix + "security.protocol": "SASL_PLAINTEXT", prefix + "sasl.mechanism": "PLAIN",
		prefix + "sasl.jaas.config": fmt.Sprintf("%s username=%q password=%q;", loginModule, user, password),
	}
}

// right is one operation in one row of the manual's table.
type right struct {
	use, client, resource, operation string
	// logged says that the denial is in the worker's log, and not in a status.
	logged bool
	// printed says that it is in a command's output, or in the reply to a request.
	printed bool
}

// sameAs reports whether two rows grant the same.
func (r right) sameAs(other right) bool {
	return r.client == other.client && r.resource == other.resource && r.operation == other.operation
}

func (r right) String() string {
	return fmt.Sprintf("%s on %s for %s", r.operation, strings.ReplaceAll(r.resource, "`", ""), r.client)
}

func documentedRights(t *testing.T) (rights []right) {
	page, err := os.ReadFile("../../../docs/acls.md")
	rig.Check(t, err)
	_, table, _ := strings.Cut(string(page), "---|\n")
	table, _, _ = strings.Cut(table, "\n\n")
	for row := range strings.SplitSeq(table, "\n") {
		cells := strings.Split(strings.Trim(row, "| "), " | ")
		if len(cells) != 5 {
			t.Fatalf("the row %q has not 5 cells", row)
		}
		for operation := range strings.SplitSeq(cells[3], ", ") {
			rights = append(rights, right{
				cells[0], cells[1], cells[2], operation, strings.Contains(cells[4], " logs "),
				strings.Contains(cells[4], " command fails") || strings.Contains(cells[4], " request fails"),
			})
		}
	}
	return rights
}

// grant returns once the broker enforces the rights.
func (d *deployment) grant(rights []right) {
	var acls []kmsg.CreateACLsRequestCreation
	for _, r := range rights {
		operation, err := kmsg.ParseACLOperation(r.operation)
		rig.Check(d.t, err)
		kind, names := d.resources(r)
		for _, name := range names {
			acls = append(acls, kmsg.CreateACLsRequestCreation{
				ResourceType: kind, ResourceName: name, ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
				Principal: "User:" + d.users[r.client], Host: "*", Operation: operation, PermissionType: kmsg.ACLPermissionTypeAllow,
			})
		}
	}
	d.createACLs(acls)
}

func (d *deployment) createACLs(acls []kmsg.CreateACLsRequestCreation) {
	request := kmsg.NewPtrCreateACLsRequest()
	request.Creations = acls
	client, err := kafka.Client()
	rig.Check(d.t, err)
	defer client.Close()
	_, err = request.RequestWith(d.t.Context(), client)
	rig.Check(d.t, err)
	// The broker applies them in order.
	last := request.Creations[len(request.Creations)-1]
	rig.Eventually(d.t, rig.Patience, func() error {
		reply, err := (&kmsg.DescribeACLsRequest{
			ResourceType: last.ResourceType, ResourceName: &last.ResourceName, ResourcePatternType: last.ResourcePatternType,
			Principal: &last.Principal, Operation: last.Operation, PermissionType: last.PermissionType,
		}).RequestWith(d.t.Context(), client)
		if err == nil && len(reply.Resources) == 0 {
			err = fmt.Errorf("the broker lacks %+v", last)
		}
		return err
	})
}

// resources gives the names that a cell of the table stands for.
func (d *deployment) resources(r right) (kmsg.ACLResourceType, []string) {
	names, known := map[string][]string{
		"Group `group.id`":                                  {d.group},
		"Group `connect-<name>`":                            {"connect-" + d.name},
		"The sink's topics":                                 {d.source},
		"Group `offsets.group.id`":                          {d.readers()},
		"Transactional ID `connect-cluster-<group.id>`":     {"connect-cluster-" + d.group},
		"Transactional IDs `<group.id>-<connector>-<task>`": {d.group + "-" + d.name + "-0"},
		"The three internal topics":                         {d.group + "-configs", d.group + "-offsets", d.group + "-status"},
		"The worker's offset topic":                         {d.group + "-offsets"},
		"The connector's offset topic":                      {d.name + "-offsets"},
		"The dead-letter topic":                             {d.name + "-dead"},
		"The ledger topic":                                  {"penstock-ledger-" + d.name},
		"The offset map's topic":                            {d.mapTopic()},
		"The offset-syncs topic":                            {"mm2-offset-syncs." + d.name + ".internal"},
		"The checkpoints topic":                             {d.group + ".checkpoints.internal"},
		"Topic `heartbeats`":                                {"heartbeats"},
		"The groups":                                        {d.readers()},
		"The cluster":                                       {"kafka-cluster"},
		"Source topics":                                     {d.source},
		"Destination topics":                                {d.destination},
	}[r.resource]
	switch {
	case !known:
		d.t.Fatalf("the test does not know the resource %q", r.resource)
	case r.resource == "The cluster":
		return kmsg.ACLResourceTypeCluster, names
	case strings.HasPrefix(r.resource, "Group"), r.resource == "The groups":
		return kmsg.ACLResourceTypeGroup, names
	case strings.HasPrefix(r.resource, "Transactional"):
		return kmsg.ACLResourceTypeTransactionalId, names
	}
	return kmsg.ACLResourceTypeTopic, names
}
