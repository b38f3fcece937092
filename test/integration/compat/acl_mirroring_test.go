//go:build integration

package compat

import (
	"cmp"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-connect/penstock/test/rig"
)

const (
	mapUse, syncsUse, aclSyncUse = "The offset map", "Offset syncs", "ACL sync"
	checkpointsUse, verifyUse    = "Checkpoints", "`mirror verify`"
	translatingUse, movingUse    = "Translating groups", "Moving groups"
)

// restrictSource gives the source topic an ACL of each kind that ACL sync tells apart.
func (d *deployment) restrictSource() {
	acl := func(user string, permission kmsg.ACLPermissionType, operation kmsg.ACLOperation, pattern kmsg.ACLResourcePatternType) kmsg.CreateACLsRequestCreation {
		return kmsg.CreateACLsRequestCreation{
			ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: d.source, ResourcePatternType: pattern,
			Principal: "User:app-" + user, Host: "*", Operation: operation, PermissionType: permission,
		}
	}
	const allow, deny, literal = kmsg.ACLPermissionTypeAllow, kmsg.ACLPermissionTypeDeny, kmsg.ACLResourcePatternTypeLiteral
	d.createACLs([]kmsg.CreateACLsRequestCreation{
		acl("reader", allow, kmsg.ACLOperationRead, literal), acl("writer", allow, kmsg.ACLOperationWrite, literal),
		acl("owner", allow, kmsg.ACLOperationAll, literal), acl("banned", deny, kmsg.ACLOperationAll, literal),
		acl("prefixed", allow, kmsg.ACLOperationRead, kmsg.ACLResourcePatternTypePrefixed),
	})
}

func (d *deployment) aclsCopied() error {
	client, err := kafka.Client()
	if err != nil {
		return err
	}
	defer client.Close()
	reply, err := (&kmsg.DescribeACLsRequest{
		ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: &d.destination, ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
		Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	}).RequestWith(d.t.Context(), client)
	if err != nil {
		return err
	}
	var got []string
	for _, resource := range reply.Resources {
		for _, acl := range resource.ACLs {
			if user, ours := strings.CutPrefix(acl.Principal, "User:app-"); ours {
				got = append(got, fmt.Sprint(user, " ", acl.PermissionType, " ", acl.Operation))
			}
		}
	}
	slices.Sort(got)
	if want := []string{"banned DENY ALL", "owner ALLOW READ", "reader ALLOW READ"}; !slices.Equal(got, want) {
		return fmt.Errorf("%s has the ACLs %q, want %q", d.destination, got, want)
	}
	return nil
}

func (d *deployment) syncsWritten() error {
	return hasRecords("mm2-offset-syncs." + d.name + ".internal")
}

func hasRecords(topic string) error {
	count, err := kafka.Count(topic)
	if err == nil && count == 0 {
		err = fmt.Errorf("%s is empty", topic)
	}
	return err
}

// readersMoved expects the group where startReaders put it.
func (d *deployment) readersMoved() error {
	offsets, err := kafka.GroupOffsets(d.readers(), d.destination)
	if err == nil && offsets[0] != 1 {
		err = fmt.Errorf("the group has %v on %s", offsets, d.destination)
	}
	return err
}

func (d *deployment) startReaders() {
	rig.Check(d.t, kafka.CommitOffsets(d.readers(), d.source, map[int32]int64{0: 1}))
}

// cutover runs the three commands, and resumes the connector that the last one stops.
func (d *deployment) cutover() (settings, func() error) {
	config := d.copying(nativeCopy)
	d.startReaders()
	return config, func() error {
		if err := d.copied(); err != nil {
			return err
		}
		for _, command := range [][]string{{"verify"}, {"offsets", "--group", d.readers()}, {"cutover", "--group", d.readers(), "--quiet-for", "10ms"}} {
			out, err := rig.RunPenstock(slices.Concat([]string{"mirror"}, command, []string{d.name, "--url", d.worker.URL})...)
			if err == nil && out.Code != 0 {
				err = fmt.Errorf("mirror %s exited %d:\n%s%s", command[0], out.Code, out.Stdout, out.Stderr)
			}
			if err != nil {
				return err
			}
		}
		return cmp.Or(d.readersMoved(), d.worker.Expect(http.StatusAccepted, http.MethodPut, "/connectors/"+d.name+"/resume", nil))
	}
}

// checkpoints has its mirror write no offset map, so that the offset syncs must be read.
func (d *deployment) checkpoints() (settings, func() error) {
	shared := merged(d.copying(mirrorCopy), settings{"source.cluster.alias": d.group})
	d.destination = d.group + "." + d.source
	d.companion = merged(shared, settings{"offset.map.enabled": "false", "sync.topic.acls.enabled": "false"})
	d.startReaders()
	config := merged(shared, settings{
		"connector.class": "org.apache.kafka.connect.mirror.MirrorCheckpointConnector", "groups": d.readers(),
		"sync.group.offsets.enabled": "true", "sync.group.offsets.interval.seconds": "1", "emit.checkpoints.interval.seconds": "1",
	})
	return config, func() error { return cmp.Or(hasRecords(d.group+".checkpoints.internal"), d.readersMoved()) }
}

// heartbeatsTopic is held by one deployment at a time, since the topic has a fixed name.
var heartbeatsTopic sync.Mutex

func (d *deployment) heartbeats() (settings, func() error) {
	heartbeatsTopic.Lock()
	d.t.Cleanup(heartbeatsTopic.Unlock)
	rig.Eventually(d.t, rig.Patience, func() error {
		topics, err := kafka.Admin.ListTopics(d.t.Context(), "heartbeats")
		if err == nil && topics.Has("heartbeats") {
			_, err = kafka.Admin.DeleteTopics(d.t.Context(), "heartbeats")
			return cmp.Or(err, fmt.Errorf("the topic %s is still there", topics.Names()))
		}
		return err
	})
	return settings{"connector.class": "org.apache.kafka.connect.mirror.MirrorHeartbeatConnector"}, func() error { return hasRecords("heartbeats") }
}

// The released build wrote no offset map, offset syncs or ACLs, so its users have granted nothing for them.
func TestACopyWithOnlyTheReleasedRightsGoesOnAndSaysWhatItLacks(t *testing.T) {
	t.Parallel()
	for className, class := range classes {
		for guarantee, once := range guarantees {
			t.Run(className+" "+guarantee, func(t *testing.T) {
				t.Parallel()
				uses, lacking := []string{everyWorker, everySource, creation, kafkaClasses}, []string{"The offset map's topic"}
				var extra settings
				if className == "mirror" {
					uses, lacking = append(uses, mirrorClass), append(lacking, "The offset-syncs topic", "The cluster")
				}
				if once {
					uses, extra = append(uses, onceUse), settings{"exactly.once.support": "required"}
					if className == "mirror" {
						extra["source.consumer.isolation.level"] = "read_committed"
					}
				}
				d := deploy(t, scenario{uses: uses, prepare: func(d *deployment) (settings, func() error) { return merged(d.copying(class), extra), d.copied }})
				rig.Check(t, d.worker.WaitHealthy())
				rig.Check(t, d.worker.CreateConnector(d.name, d.config))
				rig.Eventually(t, denialTimeout, d.done)
				rig.Eventually(t, denialTimeout, func() error { return d.runsAndAsksFor(lacking) })
				// Its offsets are stored too, so a restart repeats nothing.
				terminate(t, d.worker)
				produce(t, kafka, d.source, 2, numbers(10, 20))
				rig.Check(t, d.worker.Restart())
				awaitValues(t, kafka, d.destination, numbers(0, 20))
			})
		}
	}
}

// runsAndAsksFor returns nil if the connector runs, and its status asks for a right on each resource.
func (d *deployment) runsAndAsksFor(resources []string) error {
	status, err := d.worker.Status(d.name)
	if err != nil {
		return err
	}
	if status.Connector.State != "RUNNING" || len(status.Tasks) != 1 || status.Tasks[0].State != "RUNNING" {
		return fmt.Errorf("it does not run: %+v", status)
	}
	for _, resource := range resources {
		_, names := d.resources(right{resource: resource})
		if !regexp.MustCompile(`grant .*` + regexp.QuoteMeta(names[0])).MatchString(traces(status)) {
			return fmt.Errorf("the status asks for no right on %s: %s", names[0], traces(status))
		}
	}
	return nil
}
