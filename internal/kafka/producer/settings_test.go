package producer

import (
	"strings"
	"testing"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka/kafkatest"
)

func TestProducerSettingsWarnAndRefuse(t *testing.T) {
	for property, want := range map[string]string{
		"acks=all": "", "acks=-1": "", "enable.idempotence=TRUE": "", "compression.type=LZ4": "", "ssl.keystore.type=PEM": "",
		"sasl.mechanism=GSSAPI": "", "bootstrap.servers=[::1]:9092": "",
		"acks=1": "warning", "enable.idempotence=false": "warning", "retries=0": "warning", "max.block.ms=9223372036854775807": "warning",
		"ssl.truststore.location=/nowhere": "warning", "sasl.jaas.config=x": "warning",
		"partitioner.class=com.example.Mine": "problem", "compression.type=brotli": "problem", "bootstrap.servers=kafka": "problem",
		"bootstrap.servers=a:1 b:2": "problem", "security.protocol=SASL_SSL": "problem", "delivery.timeout.ms=0": "problem",
	} {
		report := connect.Parse(new(Settings).Declare, kafkatest.Properties(property), nil)
		got := strings.Repeat("problem", len(report.Problems)) + strings.Repeat("warning", len(report.Warnings))
		if got != want || len(report.Unknown) > 0 {
			t.Errorf("%s: want %q, got %v %v %v", property, want, report.Problems, report.Warnings, report.Unknown)
		}
	}
}
