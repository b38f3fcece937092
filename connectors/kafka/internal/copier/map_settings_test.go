package copier

import (
	"strings"
	"testing"
)

func TestEachConnectorHasAMapTopicOfItsOwn(t *testing.T) {
	if got := ConnectorMapTopic("eu-orders"); got != "mm2-offset-map.connector.eu-orders.internal" {
		t.Errorf("a plain name gives %q", got)
	}
	seen := map[string]string{}
	for _, name := range []string{"a.b", "a_b", "a-b", "a b", "ä/b", "", strings.Repeat("x", 300), strings.Repeat("x", 301)} {
		topic := ConnectorMapTopic(name)
		if err := CheckTopicNames(topic); err != nil || !isMapTopic(topic) {
			t.Errorf("%q gives %q: %v", name, topic, err)
		}
		asKafkaSeesIt := strings.ReplaceAll(topic, ".", "_")
		if other, taken := seen[asKafkaSeesIt]; taken {
			t.Errorf("%q and %q share %q", name, other, topic)
		}
		seen[asKafkaSeesIt] = name
	}
}
