//go:build integration

package restapi

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-connect/penstock/test/rig"
)

func TestWorkerStartsWithStrimzisProviders(t *testing.T) {
	t.Parallel()
	const class = "io.strimzi.kafka.KubernetesSecretConfigProvider"
	options := workerOptions()
	options.Properties["config.providers"] = "strimzienv,strimzisecrets"
	options.Properties["config.providers.strimzienv.class"] = "org.apache.kafka.common.config.provider.EnvVarConfigProvider"
	options.Properties["config.providers.strimzisecrets.class"] = class
	worker := rig.NewPenstock(t, options)
	if !strings.Contains(worker.Log(), class) {
		t.Error("the log does not warn of the provider")
	}
	config := mirrorConfig()
	config["topics"] = "${strimzisecrets:kafka/mirror:topics}"
	reply, err := worker.Do(http.MethodPut, "/connectors/c/config", config)
	if err != nil || reply.Code != http.StatusBadRequest || !strings.Contains(string(reply.Body), class) {
		t.Errorf("got %v, %v", reply, err)
	}
}

func TestWorkerRestartsOnAServiceWithoutDescribeConfigs(t *testing.T) {
	t.Parallel()
	options := workerOptions()
	options.Bootstrap = hideAPI(t, kafka.Bootstrap(), kmsg.DescribeConfigs)
	worker := rig.NewPenstock(t, options)
	rig.Check(t, worker.Restart())
	if !strings.Contains(worker.Log(), "cleanup.policy is unchecked") {
		t.Error("the log does not say that compaction is unchecked")
	}
}

// hideAPI returns the address of a proxy to a broker that neither lists nor serves one API.
func hideAPI(t *testing.T, broker string, hidden kmsg.Key) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Check(t, err)
	own := listener.Addr().String()
	var running sync.WaitGroup
	t.Cleanup(func() { listener.Close(); running.Wait() })
	running.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			running.Go(func() {
				defer client.Close()
				server, err := net.Dial("tcp", broker)
				if err != nil {
					return
				}
				defer server.Close()
				for relay(client, server, hidden, onWire(broker), onWire(own)) == nil {
				}
			})
		}
	})
	return own
}

// onWire spells an address as a broker advertises it.
func onWire(address string) []byte {
	parsed := netip.MustParseAddrPort(address)
	return binary.BigEndian.AppendUint32([]byte(parsed.Addr().String()), uint32(parsed.Port()))
}

// relay passes one request and its reply, in which the proxy takes the broker's place.
func relay(client, server net.Conn, hidden kmsg.Key, broker, proxy []byte) error {
	request, err := readFrame(client)
	if err != nil {
		return err
	}
	key, version := kmsg.Key(binary.BigEndian.Uint16(request)), int16(binary.BigEndian.Uint16(request[2:]))
	if key == hidden {
		return fmt.Errorf("%s is not served", key.Name())
	}
	if err := writeFrame(server, request); err != nil {
		return err
	}
	reply, err := readFrame(server)
	if err != nil {
		return err
	}
	const correlationID = 4
	if versions := (kmsg.ApiVersionsResponse{Version: version}); key == kmsg.ApiVersions && versions.ReadFrom(reply[correlationID:]) == nil {
		versions.ApiKeys = slices.DeleteFunc(versions.ApiKeys, func(api kmsg.ApiVersionsResponseApiKey) bool { return api.ApiKey == int16(hidden) })
		reply = versions.AppendTo(reply[:correlationID:correlationID])
	}
	if key == kmsg.Metadata || key == kmsg.FindCoordinator {
		reply = bytes.ReplaceAll(reply, broker, proxy)
	}
	return writeFrame(client, reply)
}

func readFrame(from io.Reader) ([]byte, error) {
	var size uint32
	if err := binary.Read(from, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	frame := make([]byte, size)
	_, err := io.ReadFull(from, frame)
	return frame, err
}

func writeFrame(to io.Writer, frame []byte) error {
	_, err := to.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(frame))), frame...))
	return err
}
