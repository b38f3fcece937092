package ops

import (
	"context"

	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/logrange"
)

func (r *run) logs(ctx context.Context, request logrange.Request) ([]logrange.Log, error) {
	topics, err := r.copy.Topics(ctx)
	if err != nil {
		return nil, err
	}
	var partitions []kafka.TopicPartition
	for _, topic := range topics {
		for _, p := range topic.Partitions {
			partitions = append(partitions, kafka.TopicPartition{Topic: topic.Source.Name, Partition: p})
		}
	}
	logs, err := logrange.List(ctx, r.copy.Source, partitions, r.settings.Client.ReadCommitted(), request)
	for i, log := range logs {
		logs[i].Key = map[string]any{}
		for _, field := range r.settings.Format.Key(kafka.TopicPartition{Topic: log.Topic, Partition: log.Partition}) {
			logs[i].Key[field.Name] = field.Value
		}
	}
	return logs, err
}
