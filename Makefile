.PHONY: build hello dist check test test-race test-rdma test-launchers test-install lint compare compare-services soak fuzz qualify

# The shell expands these, so that make echoes a command and not a list of packages.
LIBRARY = $$(go list ./... | grep -v -e /bench -e /cmd/ -e /examples/)
UNITS = $$(go list -deps -f '{{if .Module}}{{if .Module.Main}}{{.ImportPath}}{{end}}{{end}}' ./engine)
# Else every rank that a test starts sleeps for a second as it exits.
export GORACE = atexit_sleep_ms=0

build:
	go build -o build/tryst ./cmd/tryst

hello: build
	go build -o build/hello ./examples/hello
	build/tryst run -n 4 build/hello

dist:
	scripts/dist

# The quick answer: everything compiles, and the library passes a sample of each kind of test.
check:
	go vet ./...
	go test -vet=off -short $(UNITS) ./internal/test/layers
	go test -vet=off ./internal/test/sim -run 'Random|Auto' -seeds 600
	go test -vet=off -short ./internal/test/conformance -run '(Rule|PointToPoint|Collectives|Planned)/./auto/^processes'

# One package at a time: many of the tests start jobs that want all the CPUs. That would compile
# one at a time too, so go list does it first. Vetting is left to lint, which does it once.
test:
	go list -export -test ./... >/dev/null
	go test -p 1 -vet=off ./...
	go test -C bench/services -vet=off
	go list -export -test -race $(LIBRARY) >/dev/null
	go test -p 1 -vet=off -race -short $(LIBRARY)

test-race:
	go test -p 1 -race ./...

test-rdma:
	scripts/test-rdma

test-launchers:
	scripts/test-launchers

test-install:
	scripts/test-install

# The linter's cache names files by their full paths, so checkouts cannot share one.
lint:
	GOLANGCI_LINT_CACHE=$(CURDIR)/build/lint-cache golangci-lint run ./...
	cd bench/services && GOLANGCI_LINT_CACHE=$(CURDIR)/build/lint-cache golangci-lint run
	go vet ./...
	go vet -C bench/services
	GOARCH=arm64 CGO_ENABLED=0 go build ./engine/...

# For example: make compare FLAGS='--rows tcp --rounds 9'
compare:
	scripts/install-peers
	go run ./bench/compare $(FLAGS)

# Package netconn against sockets. For example: make compare-services FLAGS='-rows grpc'
compare-services:
	go run -C bench/services . $(FLAGS)

# For example: make soak TIME=10m PARTS='shm tcp'
soak:
	scripts/soak $(TIME) $(PARTS)

fuzz:
	scripts/fuzz $(TIME)

qualify:
	scripts/qualify
