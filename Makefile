GOLANGCI_LINT ?= golangci-lint

.PHONY: build test race lint generate

build:
	go build -o bin/warren ./cmd/warren

test:
	go test ./...

race:
	go test -race -timeout 15m ./...

lint:
	@unformatted=$$(gofmt -l .); test -z "$$unformatted" || { echo "not formatted: $$unformatted"; exit 1; }
	go vet -tags compat,chaos,deploy,browser ./...
	$(GOLANGCI_LINT) run --build-tags compat,chaos,deploy,browser ./...

generate:
	go run ./proto/generate proto/*/*.proto
