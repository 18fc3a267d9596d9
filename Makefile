.PHONY: build test test-rdma test-launchers lint compare soak fuzz qualify

build:
	go build -o build/tryst ./cmd/tryst

# One package at a time: many of the tests start jobs that want all the CPUs.
test:
	go test -p 1 ./...
	GORACE=atexit_sleep_ms=0 go test -p 1 -race ./...
	CGO_ENABLED=0 go vet ./...
	CGO_ENABLED=0 GOARCH=arm64 go vet ./...

test-rdma:
	scripts/test-rdma

test-launchers:
	scripts/test-launchers

lint:
	golangci-lint run ./...
	go vet ./...

# For example: make compare FLAGS='--rows tcp --rounds 9'
compare:
	scripts/install-peers
	go run ./bench/compare $(FLAGS)

# For example: make soak TIME=10m PARTS='shm tcp'
soak:
	scripts/soak $(TIME) $(PARTS)

fuzz:
	scripts/fuzz $(TIME)

qualify:
	scripts/qualify
