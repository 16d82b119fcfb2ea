VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
PREFIX ?= /usr/local

BIN := $(CURDIR)/bin
MODULES := . stack $(patsubst %/go.mod,%,$(wildcard bench/go.mod))
GO_BUILD := go build -ldflags '-s -w -X main.version=$(VERSION)'
MAVEN := mvn --batch-mode --quiet --file test/kit/javatest/pom.xml
STEP := $(CURDIR)/scripts/step.sh
DIST = reprise-$(VERSION)-$(shell go env GOOS)-$(shell go env GOARCH)

export PATH := $(BIN):$(CURDIR)/.local/tools/bin:$(PATH)
export REPRISE_BIN := $(BIN)/reprise
export REPRISE_STACK_BIN := $(BIN)/reprise-stack
# golangci-lint caches findings with their files' absolute paths, and reads those files again for nolint comments.
# A cache that has seen the same code at another path therefore reports findings that the code has excused.
export GOLANGCI_LINT_CACHE := $(CURDIR)/.local/lint-cache/$(shell pwd | cksum | cut -d' ' -f1)

.PHONY: help build java setup setup-servers test lint demo bench chaos install dist clean
.NOTPARALLEL:

help: ## List the targets
	@awk -F':.*## ' '/^[a-z-]+:.*## / { printf "  make %-14s %s\n", $$1, $$2 }' Makefile

build: ## Build bin/reprise and bin/reprise-stack
	@test -x bin/reprise-stack || echo "The first build downloads Go modules, and takes about 5 minutes on 2 cores."
	@'$(STEP)' "Building bin/reprise" $(GO_BUILD) -o bin/reprise ./cmd/reprise
	@cd stack && '$(STEP)' "Building bin/reprise-stack" $(GO_BUILD) -tags computeprovider_subprocess -o ../bin/reprise-stack .

java: setup-servers ## Build and test the Spring Boot starter, and build the tests' Java consumers
	@'$(STEP)' "Building the Java code" $(MAVEN) package

setup: ## Install what is missing for the local servers and the tests
	@scripts/setup.sh servers tests

setup-servers: ## Install only Postgres, a JDK and Maven, where missing
	@scripts/setup.sh servers

test: setup build java ## Run every test against real servers; ARGS go to go test
	@MODULES='$(MODULES)' scripts/test.sh $(ARGS)

lint: build ## Run the linters for Go, Java and JavaScript
	@scripts/setup.sh servers linters
	@set -e; for module in $(MODULES); do \
		echo "Linting $$module"; \
		(cd $$module && go vet ./... && golangci-lint run --config '$(CURDIR)/.golangci.yml' ./...); \
	done
	workflowcheck ./workflows/...
	npm run --silent lint
	$(MAVEN) --non-recursive checkstyle:check
	javac -Xlint:all,-path,-classfile -Werror -proc:none -d .local/lint-classes -cp "$$(reprise-stack classpath)" \
		stack/rocketmq/Loopback.java test/kit/javatest/testdata/Fixture.java

demo: setup-servers build ## Send orders through the real broker to a flaky function
	@'$(STEP)' "Building bin/demo" $(GO_BUILD) -o bin/demo ./examples/demo
	@bin/demo $(ARGS)

bench: build ## Compare Reprise with its peers; takes ARGS
	@scripts/setup.sh servers bench
	cd bench && go run . $(ARGS)

chaos: build ## Break servers under load and check that nothing is lost; takes ARGS
	go run ./test/chaos $(ARGS)

install: build ## Copy both binaries to PREFIX/bin (default /usr/local)
	install -d '$(DESTDIR)$(PREFIX)/bin'
	install -m 0755 bin/reprise bin/reprise-stack '$(DESTDIR)$(PREFIX)/bin'

dist: build ## Pack both binaries, the licence, docs and manifests into dist/
	rm -rf 'dist/$(DIST)'
	mkdir -p 'dist/$(DIST)/bin'
	cp bin/reprise bin/reprise-stack 'dist/$(DIST)/bin'
	cp -R LICENSE README.md README.zh-CN.md CHANGELOG.md CONTRIBUTING.md docs deploy 'dist/$(DIST)'
	tar -C dist -czf 'dist/$(DIST).tar.gz' '$(DIST)'
	rm -rf 'dist/$(DIST)'

clean: ## Remove built files and installed tools; data directories stay
	rm -rf bin dist node_modules .local/tools
