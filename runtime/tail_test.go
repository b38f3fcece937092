package runtime_test

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime"
)

func TestATailHidesTheSecretThatTheTaskStartedWith(t *testing.T) {
	b, f, dir := newBench(t), make(feed), t.TempDir()
	file := filepath.Join(dir, "s.properties")
	check(t, os.WriteFile(file, []byte("token=old-s3cret"), 0o600))
	w := b.start(map[string]string{
		"config.providers": "file", "config.providers.file.class": "org.apache.kafka.common.config.provider.FileConfigProvider",
		"config.providers.file.param.allowed.paths": dir,
	}, f.plugin())
	must(b.admin.CreateTopic(t.Context(), 1, 1, nil, "t"))
	w.create("a", tolerant("FeedSource", "transforms", "sign", "transforms.sign.type", "org.apache.kafka.connect.transforms.InsertHeader",
		"transforms.sign.header", "token", "transforms.sign.value.literal", "${file:"+file+":token}"))
	f <- connect.Record{Topic: "t"}
	b.waitCount("t", 1)
	check(t, os.WriteFile(file, []byte("token=new-s3cret"), 0o600))

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var shown string
	check(t, w.Tail(ctx, "a", func(line runtime.TailLine) {
		if line.Watching != nil {
			f <- connect.Record{Topic: "t"}
		} else if line.Record != nil {
			shown = *line.Record.Headers[0].Value.Text
			cancel()
		}
	}))
	if shown != "[hidden]" {
		t.Errorf("the header is shown as %q", shown)
	}
}
