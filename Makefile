.PHONY: java-host java-plugins bench bench-docs build test lint fuzz integration docs dist chaos outage soak

# Flags for the integration tests, as in `make integration FLAGS='-run Compose -v'`.
FLAGS ?=
# The version to stamp, from the latest v* tag.
VERSION ?= $(patsubst v%,%,$(shell git describe --tags --match 'v[0-9]*' --dirty 2>/dev/null || echo 0.0.0-dev))
# What `make dist` builds, and where it goes.
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
DIST ?= dist

# Everything is compiled alike, since other flags mean compiling every dependency again.
# -trimpath also lets a checkout of a released commit share what is already compiled.
export GOFLAGS := $(strip $(filter-out -trimpath,$(shell go env GOFLAGS)) -trimpath)
# gRPC's trace pages use text/template, for which the linker keeps every exported method:
# 5 MB more to keep resident.
BUILD = CGO_ENABLED=0 go build -tags grpcnotrace
STAMP = -X main.version=$(VERSION)

build:
	$(BUILD) -ldflags '$(STAMP)' -o bin/penstock ./cmd/penstock

test:
	go test ./...

lint:
	@unformatted=$$(gofmt -l .) && test -z "$$unformatted" || { echo "run gofmt on: $$unformatted"; exit 1; }
	go vet -tags integration,plugins ./...
	golangci-lint run

# Fuzzes each target briefly, or as in `make fuzz FUZZTIME=1m`.
fuzz:
	.ci/fuzz

# Needs a JDK, Maven, PostgreSQL, the gcloud SDK's Pub/Sub emulator, Chromium, promtool and Docker Compose (but no engine).
# Each package runs JVMs of its own, so two at a time; its tests mostly wait, so more of those.
# The chaos round runs alone, since its short timeouts expire by themselves on busy cores.
INTEGRATION = PENSTOCK_RIG_BINARY="$(CURDIR)/bin/integration/penstock" \
	go test -tags integration -count=1 -p 2 -parallel 4 -timeout 20m $(FLAGS)
integration:
	$(BUILD) -o bin/integration/penstock ./cmd/penstock
	$(INTEGRATION) $$(go list -tags integration ./test/... | grep -v '/test/chaos$$') ./runtime/internal/parity
	$(INTEGRATION) ./test/chaos

# Every plugin that docs/java-plugins.md lists as tried, and the comparison with the Java worker's calls.
# Needs what `make integration` does, and mongod, which conda-forge has as mongodb.
java-plugins:
	$(BUILD) -o bin/integration/penstock ./cmd/penstock
	PENSTOCK_RIG_BINARY="$(CURDIR)/bin/integration/penstock" \
		go test -tags integration,plugins -count=1 -p 1 -timeout 30m $(FLAGS) ./test/integration/javaplugins ./test/integration/compose

# Rewrites docs/settings.md and docs/metrics.md from the declarations.
docs:
	go test ./cmd/penstock -count=1 -run '^TestReferencePages$$' -update

# Rebuilds the embedded jar from connectors/java/host. Needs JDK 17 and Maven.
java-host:
	go test -tags integration ./test/integration/javahost -count=1 -run '^TestTheEmbeddedJar' -update

# Archives, Debian packages and their checksums. The packages need dpkg-deb.
dist:
	for platform in $(PLATFORMS); do \
		GOOS=$${platform%/*} GOARCH=$${platform#*/} \
			$(BUILD) -ldflags '-s -w $(STAMP)' -o "$(DIST)/build/$$platform/penstock" ./cmd/penstock || exit; \
	done
	packaging/pack.sh "$(DIST)" "$(VERSION)" $(PLATFORMS)

# Needs Linux, a JDK, Maven, PostgreSQL, and a machine with nothing else to do. FLAGS=-h lists the flags.
bench: build
	go build -o bin/bench ./test/bench
	PENSTOCK_RIG_BINARY="$(CURDIR)/bin/penstock" bin/bench $(FLAGS)

# Puts the last results of `make bench` in docs/performance.md, with their chart and JSON.
bench-docs:
	go run ./test/bench -publish docs/performance.md $(FLAGS)

# The proofs of docs/evidence.md. They need a JDK and Maven, and take flags, as
# in `make chaos FLAGS='-seed 7'` or `make soak FLAGS='-duration 5m'`.
chaos:
	go run ./test/chaos faults $(FLAGS)

outage soak:
	go run ./test/chaos $@ $(FLAGS)
