# Generators and linters are pinned here, outside go.mod, and built on first use.
BUF         := github.com/bufbuild/buf/cmd/buf@v1.75.0
SQLC        := github.com/sqlc-dev/sqlc/cmd/sqlc@v1.31.1
GOLANGCI    := github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
TEMPL       := github.com/a-h/templ/cmd/templ@v0.3.1118
APIDIFF     := golang.org/x/exp/cmd/apidiff@v0.0.0-20261211212107-2c960c75c82f
GEN_GO      := google.golang.org/protobuf/cmd/protoc-gen-go@v1.36.12
GEN_CONNECT := connectrpc.com/connect/v2/cmd/protoc-gen-connect-go@v2.0.2
CYCLONEDX   := github.com/CycloneDX/cyclonedx-gomod/cmd/cyclonedx-gomod@v1.10.0
GORELEASER_VERSION := 2.11.2

VERSION := $(shell sed -n 's/^const Release = "\(.*\)"$$/\1/p' internal/version/version.go)
# The tags leave out gRPC's xDS, which GCS over HTTP does not use, and its debug pages, whose
# templates keep the linker from dropping unused methods. The Dockerfile and .goreleaser.yaml repeat these.
BUILD_FLAGS := -trimpath -tags=disable_grpc_modules,grpcnotrace -ldflags='-s -w'

TOOLS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/stowage/tools
# .ci/install puts the Python example's environment and pyright here.
CLIENTS := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/stowage/clients
BASELINE := proto/baseline.binpb
# The commit of the last release, whose client/ this one must stay compatible with.
RELEASED := c0a9c6d

# $(call need,PACKAGE@VERSION) installs a tool unless that version is there.
need = @stamp="$(TOOLS)/.$(notdir $(1))"; test -e "$$stamp" || { \
	echo "installing $(1)"; CGO_ENABLED=0 GOBIN="$(TOOLS)" go install $(1) && \
	rm -f "$${stamp%@*}"@* && touch "$$stamp"; }

.PHONY: build run test bench soak chaos lint lint-protos lint-client lint-typescript lint-python \
	generate pages api-reference check-generated baseline dataset cross dist

build:
	CGO_ENABLED=0 go build $(BUILD_FLAGS) -o bin/stowage ./cmd/stowage

run: build
	@exec bin/stowage serve $(ARGS)

# e2e takes longest, so it starts first.
test:
	go test -timeout 45m $(TESTFLAGS) ./e2e ./...

# PEERS are started here, and BENCH has more flags: see docs/performance.md.
bench: build $(if $(findstring stowage-released,$(PEERS)),bin/stowage-released)
	go run ./bench -start "stowage,$(PEERS)" $(BENCH)

# It is always built, since RELEASED may be given on the command line.
.PHONY: bin/stowage-released
bin/stowage-released:
	source=$$(mktemp -d) && trap 'rm -rf "$$source"' EXIT && git archive $(RELEASED) | tar -x -C "$$source" && \
	CGO_ENABLED=0 go build -C "$$source" -trimpath -o "$(CURDIR)/$@" ./cmd/stowage

soak:
	go test ./e2e -run '^$$' -bench Soak -benchtime 1x -timeout 30m

chaos:
	go test ./e2e -run '^TestChaos$$' -count 1 -v -timeout 30m -chaos.rounds 2 -chaos.publishes 20

lint: lint-protos lint-client lint-typescript lint-python
	$(call need,$(GOLANGCI))
	"$(TOOLS)/golangci-lint" run ./...
	go vet ./...

lint-protos:
	$(call need,$(BUF))
	"$(TOOLS)/buf" lint
	"$(TOOLS)/buf" format --diff --exit-code
	"$(TOOLS)/buf" breaking --against $(BASELINE)

# The diff is empty when the only incompatible changes are those in client/removed.txt.
lint-client:
	$(call need,$(APIDIFF))
	@old=$$(mktemp -d) && trap 'rm -rf "$$old"' EXIT && \
	git archive $(RELEASED) go.mod go.sum gen client internal | tar -x -C "$$old" && \
	(cd "$$old" && GOFLAGS=-trimpath "$(TOOLS)/apidiff" -w client.api ./client) && \
	"$(TOOLS)/apidiff" -incompatible "$$old/client.api" ./client > "$$old/changes" && \
	LC_ALL=C sort "$$old/changes" | diff client/removed.txt -

examples/typescript/node_modules: examples/typescript/package-lock.json
	cd examples/typescript && npm ci
	@touch $@

lint-typescript: examples/typescript/node_modules
	cd examples/typescript && npm run generate && npm run lint
	cd console/ui/assets && export PATH="$(CURDIR)/examples/typescript/node_modules/.bin:$$PATH" && \
	tsc --noEmit --allowJs --checkJs --strict --target es2023 --lib es2023,dom console.js && \
	biome check --error-on-warnings --indent-style space --line-width 110 console.js styles

lint-python:
	@test -x "$(CLIENTS)/python/bin/python" || { echo "the Python example's tools are missing: run .ci/install"; exit 1; }
	cd examples/python && export PATH="$(CLIENTS)/python/bin:$(CLIENTS)/pyright/node_modules/.bin:$$PATH" && \
	buf generate && pyright --warnings && ruff check && ruff format --diff

generate: api-reference pages
	$(call need,$(BUF))
	$(call need,$(GEN_GO))
	$(call need,$(GEN_CONNECT))
	$(call need,$(SQLC))
	PATH="$(TOOLS):$$PATH" "$(TOOLS)/buf" generate
	rm -f backend/db/query/*.go
	"$(TOOLS)/sqlc" generate

pages:
	$(call need,$(TEMPL))
	rm -f console/*/*_templ.go
	"$(TOOLS)/templ" fmt -log-level warn console
	"$(TOOLS)/templ" generate -log-level warn -include-version=false -path console

api-reference:
	$(call need,$(BUF))
	"$(TOOLS)/buf" build --as-file-descriptor-set -o - | go run ./internal/apireference docs/api-reference.md

check-generated:
	@before=$$(mktemp -d) && trap 'rm -rf "$$before"' EXIT && \
	cp -R gen backend/db/query console docs/api-reference.md "$$before" && $(MAKE) generate && \
	diff -r "$$before/gen" gen && diff -r "$$before/query" backend/db/query && diff -r "$$before/console" console && \
	diff "$$before/api-reference.md" docs/api-reference.md
	go mod tidy -diff

baseline:
	$(call need,$(BUF))
	"$(TOOLS)/buf" build --exclude-source-info -o $(BASELINE)

dataset:
	@test -n "$(RELEASE)" || { echo "usage: make dataset RELEASE=NAME"; exit 1; }
	go test ./e2e -run '^TestADataSetOfThisRelease$$' -count 1 $(TESTFLAGS) -dataset.release "$(RELEASE)"

cross:
	CGO_ENABLED=0 GOOS=darwin GOARCH=arm64 go build $(BUILD_FLAGS) -o bin/stowage-darwin-arm64 ./cmd/stowage
	deploy/package/check-size.sh bin/stowage-darwin-arm64

# A snapshot needs no tag, and publishes nothing.
dist: build $(TOOLS)/goreleaser-$(GORELEASER_VERSION)/bin/goreleaser
	$(call need,$(CYCLONEDX))
	mkdir -p bin/completions
	for shell in bash zsh fish; do bin/stowage completion $$shell > bin/completions/stowage.$$shell || exit; done
	PATH="$(TOOLS)/goreleaser-$(GORELEASER_VERSION)/bin:$(TOOLS):$$PATH" VERSION=$(VERSION) \
	goreleaser release --snapshot --clean --parallelism 1 --timeout 2h

# goreleaser has more to compile than Stowage, so conda-forge's build is taken where it can be.
$(TOOLS)/goreleaser-%/bin/goreleaser:
	if command -v micromamba > /dev/null; \
	then micromamba create -y -q -p "$(TOOLS)/goreleaser-$*" -c conda-forge goreleaser=$*; \
	else CGO_ENABLED=0 GOBIN="$(@D)" go install github.com/goreleaser/goreleaser/v2@v$*; fi
