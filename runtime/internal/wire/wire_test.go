package wire

import (
	"encoding/hex"
	"reflect"
	"strings"
	"testing"

	"github.com/penstock-connect/penstock/connect"
)

var configVectors = []struct {
	key, value string
	entry      ConfigEntry
}{
	{"connector-a-b", `{"properties":{"k":"<v>","name":"a-b"}}`,
		ConfigEntry{Kind: KindConnector, Name: "a-b", Properties: map[string]string{"name": "a-b", "k": "<v>"}}},
	{"task-a-1-12", `{"properties":{}}`, ConfigEntry{Kind: KindTask, Name: "a-1", Task: 12, Properties: map[string]string{}}},
	{"commit-a", `{"tasks":2}`, ConfigEntry{Kind: KindCommit, Name: "a", Count: 2}},
	{"target-state-a", `{"state":"PAUSED","state.v2":"STOPPED"}`, ConfigEntry{Kind: KindTarget, Name: "a", Target: Stopped}},
	{"target-state-a", `{"state":"STARTED","state.v2":"STARTED"}`, ConfigEntry{Kind: KindTarget, Name: "a", Target: Started}},
	{"tasks-fencing-a", `{"task-count":3}`, ConfigEntry{Kind: KindTaskCount, Name: "a", Count: 3}},
	{"session-key", `{"key":"AQI=","algorithm":"HmacSHA256","creation-timestamp":5}`,
		ConfigEntry{Kind: KindSessionKey, SessionKey: SessionKey{[]byte{1, 2}, "HmacSHA256", 5}}},
	{"restart-connector-a", `{"include-tasks":true,"only-failed":false}`, ConfigEntry{Kind: KindRestart, Name: "a", IncludeTasks: true}},
	{"logger-cluster-org.x", `{"level":"DEBUG"}`, ConfigEntry{Kind: KindLogger, Name: "org.x", Level: "DEBUG"}},
}

func TestConfigRecords(t *testing.T) {
	for _, v := range configVectors {
		if key, value := v.entry.Encode(); string(key) != v.key || string(value) != v.value {
			t.Errorf("encoded %s %s, want %s %s", key, value, v.key, v.value)
		}
		if got, err := DecodeConfig([]byte(v.key), []byte(v.value)); err != nil || !reflect.DeepEqual(got, v.entry) {
			t.Errorf("decoded %s as %+v, %v", v.key, got, err)
		}
	}
}

func TestConfigRecordsOfOtherReleases(t *testing.T) {
	old, err := DecodeConfig([]byte("target-state-a"), []byte(`{"state":"PAUSED"}`))
	if err != nil || old.Target != Paused {
		t.Errorf("target without state.v2: %+v, %v", old, err)
	}
	nulls, err := DecodeConfig([]byte("connector-a"), []byte(`{"properties":{"a":null,"b":"1"},"new":1}`))
	if err != nil || !reflect.DeepEqual(nulls.Properties, map[string]string{"b": "1"}) {
		t.Errorf("null property and new member: %+v, %v", nulls, err)
	}
	if unknown, err := DecodeConfig([]byte("future-a"), []byte(`{}`)); err != nil || unknown.Kind != "" {
		t.Errorf("unknown key: %+v, %v", unknown, err)
	}
}

func TestDamagedConfigRecords(t *testing.T) {
	for _, record := range [][2]string{
		{"connector-a", `{"properties":{"password":"hunter2`}, {"connector-a", `{}`}, {"connector-a", `null`},
		{"commit-a", `{"tasks":-1}`}, {"commit-a", `{"tasks":2000000000}`}, {"commit-a", `{"tasks":1} x`},
		{"task-a", `{"properties":{}}`}, {"target-state-a", `{"state":"GONE"}`}, {"session-key", `{"key":""}`},
	} {
		if _, err := DecodeConfig([]byte(record[0]), []byte(record[1])); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s %s: error %v", record[0], record[1], err)
		}
	}
}

func TestOffsetRecords(t *testing.T) {
	partition := connect.Fields{field("cluster", "a"), field("partition", int32(0)), field("topic", "t😀<")}
	key, err := EncodeOffsetKey("m", partition)
	if want := `["m",{"cluster":"a","partition":0,"topic":"t\uD83D\uDE00<"}]`; err != nil || string(key) != want {
		t.Fatalf("key %s, %v; want %s", key, err, want)
	}
	name, decoded, err := DecodeOffsetKey([]byte(`["m",{"topic":"t😀<","cluster":"a","partition":0}]`))
	if again, _ := EncodeOffsetKey(name, decoded); err != nil || string(again) != string(key) {
		t.Errorf("a decoded key is not in HashMap order: %s, %v", again, err)
	}
	a, _ := PartitionID(partition)
	if b, _ := PartitionID(connect.Fields{partition[2], field("partition", int64(0)), partition[0]}); a != b {
		t.Errorf("one partition has the IDs %s and %s", a, b)
	}

	offset, err := DecodeOffset([]byte(`{"big":9007199254740993,"real":1.0E7}`))
	if err != nil || offset.Get("big") != int64(9007199254740993) || offset.Get("real") != 1e7 {
		t.Errorf("offset %v, %v", offset, err)
	}
	if _, err := DecodeOffset([]byte(`{"nested":{}}`)); err == nil {
		t.Error("a nested offset was accepted")
	}
	if value, err := EncodeOffset(nil); value != nil || err != nil {
		t.Errorf("a nil offset gave %q, %v", value, err)
	}
}

func TestStatusRecords(t *testing.T) {
	for text, key := range map[string]StatusKey{
		"status-connector-a-1":           {Job: ConnectorJob("a-1")},
		"status-task-a-1-2":              {Job: Job{"a-1", 2}},
		"status-topic-t.x:connector-a:b": {Job: ConnectorJob("a:b"), Topic: "t.x"},
	} {
		if got, err := DecodeStatusKey([]byte(text)); err != nil || got != key || string(key.Encode()) != text {
			t.Errorf("%s: decoded %+v, %v; encoded %s", text, got, err, key.Encode())
		}
	}
	status := Status{State: StateRunning, WorkerID: "h:1", Generation: 7}
	const want = `{"state":"RUNNING","trace":null,"worker_id":"h:1","generation":7,"version":null}`
	if got, err := DecodeStatus([]byte(want)); err != nil || got != status || string(status.Encode()) != want {
		t.Errorf("decoded %+v, %v; encoded %s", got, err, status.Encode())
	}
}

var sampleAssignment = Assignment{
	Version: 2, LeaderID: "m", LeaderURL: "u", ConfigOffset: 9,
	Assigned: []Job{{"a", -1}, {"a", 0}}, Revoked: []Job{{"b", 1}}, DelayMillis: 5,
}

func TestGroupMessages(t *testing.T) {
	want := "0002" + "0000" + "00016d" + "000175" + "0000000000000009" +
		"00000001" + "000161" + "00000002" + "ffffffff" + "00000000" +
		"00000001" + "000162" + "00000001" + "00000001" + "00000005"
	if got := hex.EncodeToString(sampleAssignment.Encode()); got != want {
		t.Errorf("assignment\n got %s\nwant %s", got, want)
	}
	for _, m := range []Metadata{
		{Version: 1, URL: "u", ConfigOffset: -1}, {Version: 2, URL: "u", Allocation: &sampleAssignment},
		{Version: 2, Classes: []string{"a.B", "C"}}, {Version: 2, Allocation: &sampleAssignment, Classes: []string{"a.B"}},
	} {
		if got, err := DecodeMetadata(m.Encode()); err != nil || !reflect.DeepEqual(got, m) {
			t.Errorf("metadata %+v came back as %+v, %v", m, got, err)
		}
	}
	eager, _ := hex.DecodeString("0000" + "000175" + "0000000000000003")
	if got, err := DecodeMetadata(eager); err != nil || got.ConfigOffset != 3 || got.Allocation != nil {
		t.Errorf("eager metadata: %+v, %v", got, err)
	}
	if _, err := DecodeAssignment(sampleAssignment.Encode()[:25]); err == nil {
		t.Error("a cut assignment was accepted")
	}
}

// FuzzInternalRecords checks that what is read can be written and read again.
func FuzzInternalRecords(f *testing.F) {
	for _, v := range configVectors {
		f.Add([]byte(v.key), []byte(v.value))
	}
	f.Add([]byte(`["m",{"p":1.5,"q":null}]`), []byte(`{"o":"x"}`))
	f.Add([]byte("status-task-a-0"), []byte(`{"state":"FAILED","trace":"t","worker_id":"h:1","generation":1}`))
	f.Fuzz(func(t *testing.T, key, value []byte) {
		if entry, err := DecodeConfig(key, value); err == nil && entry.Kind != "" {
			if again, err := DecodeConfig(entry.Encode()); err != nil || !reflect.DeepEqual(again, entry) {
				t.Errorf("config %+v came back as %+v, %v", entry, again, err)
			}
		}
		if name, partition, err := DecodeOffsetKey(key); err == nil {
			if _, err := EncodeOffsetKey(name, partition); err != nil {
				t.Errorf("offset key: %v", err)
			}
		}
		if offset, err := DecodeOffset(value); err == nil {
			encoded, _ := EncodeOffset(offset)
			if again, err := DecodeOffset(encoded); err != nil || !reflect.DeepEqual(again, offset) {
				t.Errorf("offset %v came back as %v, %v", offset, again, err)
			}
		}
		if k, err := DecodeStatusKey(key); err == nil {
			if again, err := DecodeStatusKey(k.Encode()); err != nil || again != k {
				t.Errorf("status key %+v came back as %+v, %v", k, again, err)
			}
		}
		if status, err := DecodeStatus(value); err == nil {
			if again, err := DecodeStatus(status.Encode()); err != nil || again != status {
				t.Errorf("status %+v came back as %+v, %v", status, again, err)
			}
		}
	})
}

func FuzzGroupProtocol(f *testing.F) {
	f.Add(sampleAssignment.Encode())
	f.Add(Metadata{Version: 2, URL: "u", Allocation: &sampleAssignment}.Encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		if a, err := DecodeAssignment(data); err == nil {
			if again, err := DecodeAssignment(a.Encode()); err != nil || len(again.Assigned) != len(a.Assigned) || again.LeaderURL != a.LeaderURL {
				t.Errorf("assignment %+v came back as %+v, %v", a, again, err)
			}
		}
		if m, err := DecodeMetadata(data); err == nil {
			if again, err := DecodeMetadata(m.Encode()); err != nil || again.URL != m.URL || again.ConfigOffset != m.ConfigOffset {
				t.Errorf("metadata %+v came back as %+v, %v", m, again, err)
			}
		}
	})
}
