.PHONY: build test lint integration

# Flags for the integration tests, as in `make integration FLAGS='-run Compose -v'`.
FLAGS ?=

build:
	CGO_ENABLED=0 go build -trimpath -o bin/penstock ./cmd/penstock

test:
	go test ./...

lint:
	@unformatted=$$(gofmt -l .) && test -z "$$unformatted" || { echo "run gofmt on: $$unformatted"; exit 1; }
	go vet -tags integration ./...
	golangci-lint run

# Needs a JDK, Maven, the gcloud SDK's Pub/Sub emulator and Docker Compose (but no engine).
# Each package runs JVMs of its own, so two at a time; its tests mostly wait, so more of those.
integration:
	go build -o bin/integration/penstock ./cmd/penstock
	PENSTOCK_RIG_BINARY="$(CURDIR)/bin/integration/penstock" \
		go test -tags integration -count=1 -p 2 -parallel 4 -timeout 20m $(FLAGS) ./test/... ./runtime/internal/parity
