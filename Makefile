GOLANGCI_LINT ?= golangci-lint

.PHONY: build test browser compat race lint generate check-generated chaos memory-cap fuzz bench-failover

build:
	go build -o bin/warren ./cmd/warren

# Go's test cache does not see changes to the binary that the end-to-end tests build.
test:
	go test -count=1 ./...

race:
	go test -race -count=1 -timeout 15m ./...

# Other clients against three nodes; e2e/compat/install.sh installs them. Most of the time is waiting.
compat:
	go test -tags compat -count=1 -parallel 8 ./e2e/compat

# The web console in headless Chromium; e2e/console/install.sh installs it.
browser:
	go test -tags browser -count=1 ./e2e/console

# Both need root; see docs/reliability.md.
SEED ?= 1
SEEDS ?= 2
OUTAGES ?= 12
REPAIRS ?= 9
chaos:
	go test -tags chaos -count=1 -v -timeout 2h -parallel 3 ./e2e/chaos -run '$(RUN)' \
		-seed $(SEED) -seeds $(SEEDS) -outages $(OUTAGES) -repairs $(REPAIRS)

# Bad clients at full size, against a node in a 512 MiB cgroup. Needs Linux, root and 7 GB of disk.
memory-cap:
	go test -tags chaos -count=1 -v -timeout 30m -parallel 1 ./e2e -run 'TestBadClientsInACgroup/$(RUN)'

# Every fuzz target in turn. `make test` runs their seeds.
FUZZTIME ?= 10m
fuzz:
	@set -e; for file in $$(git grep -l '^func Fuzz' -- '*_test.go'); do \
		for target in $$(sed -n 's/^func \(Fuzz[[:alnum:]_]*\)(.*/\1/p' $$file); do \
			echo "$$file: $$target"; \
			go test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) ./$$(dirname $$file); \
		done; \
	done

FAULTS ?= 6
bench-failover:
	go test -tags chaos -timeout 2h -bench '$(or $(RUN),.)' -benchtime $(FAULTS)x ./e2e/chaos/failover

# Each figure is the median of RUNS runs. RUN selects benchmarks, and FLAGS sets sizes (see e2e/bench).
# FAILOVER_URLS adds a second broker; the rows that kill it also need FAILOVER_PID and FAILOVER_START.
RUNS ?= 3
bench-scale bench-features: RUNS = 1
BENCH = go test ./e2e/bench -timeout 2h -benchtime $(RUNS)x
.PHONY: bench bench-scale bench-features bench-endurance
bench:
	$(BENCH) -bench 'Table/$(RUN)' -runs $(RUNS) -duration 5s $(FLAGS)

bench-scale:
	$(BENCH) -bench 'Scale/$(RUN)' -duration 8s -idle 10s $(FLAGS)

bench-features:
	$(BENCH) -bench 'Features/$(RUN)' -duration 1s $(FLAGS)

bench-endurance:
	go test ./e2e/bench -timeout 2h -benchtime 1x -bench 'Endurance/$(RUN)' $(FLAGS)

# The linter's cache holds absolute paths, so checkouts cannot share one.
lint: export GOLANGCI_LINT_CACHE = $(CURDIR)/bin/.lint-cache
lint:
	@unformatted=$$(gofmt -l .); test -z "$$unformatted" || { echo "not formatted: $$unformatted"; exit 1; }
	go vet -tags compat,chaos,deploy,browser ./...
	$(GOLANGCI_LINT) run --build-tags compat,chaos,deploy,browser ./...

generate:
	go run ./proto/generate proto/*/*.proto

check-generated: generate
	git diff --exit-code --stat -- proto

.PHONY: dist manifests deploy fixture

# Archives, Debian packages and checksums in dist/. VERSION and PLATFORMS override the defaults.
dist:
	deploy/dist.sh

WARREN_DEPLOY_TOOLS ?= $(HOME)/.cache/warren-deploy
manifests deploy: export PATH := $(WARREN_DEPLOY_TOOLS)/bin:$(PATH)

manifests:
	manifests=$$(deploy/kustomize/generate.sh) && echo "$$manifests" > deploy/kustomize/warren.yaml

# The chart, the image and the packages. Needs Linux, root and what e2e/kubernetes/install.sh installs.
deploy:
	go mod download
	go test -tags deploy -count=1 -parallel 4 ./e2e/kubernetes ./e2e/release

# Records this version's data folders, which every later version must open.
fixture:
	go test -count=1 ./e2e/release -run TestOldDataFoldersOpenWhole -write-fixture "$$(deploy/version.sh)"
