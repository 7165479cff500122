export CGO_ENABLED := 0
export AWS_EC2_METADATA_DISABLED := true
# In a git hook, these would point the tests at this repository.
unexport GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE

TAG := $(shell git describe --tags --dirty 2>/dev/null)
STAMP := $(if $(TAG),-X github.com/kubectl-pools/kubectl-pools/pkg/cmd.version=$(TAG))
BINDIR = $(or $(shell go env GOBIN),$(firstword $(subst :, ,$(shell go env GOPATH)))/bin)
PLATFORMS := linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64
OPENSTACK_TAGS := openstack
BENCH := .
HISTORIES := 10000
SEED := 0
LAB_PACKAGES := ./test/e2e ./test/lab/... $(addprefix ./pkg/internal/,backups enginetest provider/aws provider/metal provider/proxmox rehearsal repo secrets talos)
CONCURRENT := autoscaler kube lifecycle provider/... talos ui wait watch
WITH_TOOLS := PATH="$(CURDIR)/bin/tools:$(CURDIR)/bin:$$PATH"

.PHONY: build install dist cross tools release-tools lint-release test test-lab test-lab-thorough test-random test-race test-install test-crash talos test-talos test-talos-controlplane test-openstack test-openstack-thorough test-proxmox lint demo bench clean help

# go build knows when there is nothing to do, so these targets list no files.
build: tools ## Build bin/kubectl-pools and bin/pools-lab, and fetch the tools
	go build -ldflags '$(strip -s -w $(STAMP))' -o bin/kubectl-pools ./cmd/kubectl-pools
	go build -ldflags '-s -w' -o bin/pools-lab ./test/lab

install: ## Install the plugin and its completion into Go's bin folder, or BINDIR
	go build -ldflags '$(strip -s -w $(STAMP))' -o "$(BINDIR)/kubectl-pools" ./cmd/kubectl-pools
	"$(BINDIR)/kubectl-pools" completion kubectl >"$(BINDIR)/kubectl_complete-pools"
	chmod 755 "$(BINDIR)/kubectl_complete-pools"

dist: ## Put an archive for each of PLATFORMS, and their krew manifest, into dist
	plugins/krew/dist.sh '$(or $(TAG),v0.0.0-dev)' $(PLATFORMS)

cross: ## Check that the plugin compiles for macOS and Windows
	GOOS=darwin GOARCH=arm64 go build ./cmd/... ./pkg/...
	GOOS=windows GOARCH=amd64 go build ./cmd/... ./pkg/...

release-tools: ## Fetch krew, validate-krew-manifest and actionlint into bin/tools
	@test/tools.sh bin/tools release

tools: ## Fetch kubectl, the Kubernetes servers, talosctl, sops and golangci-lint into bin/tools
	@test/tools.sh

test: ## Run the tests that need no lab and no tools, with 400 random histories
	go test -short -timeout 20m ./...

# Labs mostly wait, so three fit two cores beside another package. The scripts take longest, and so start first.
test-lab: build ## Run the tests on real Kubernetes, etcd and git, and on the simulators
	$(WITH_TOOLS) go test -count=1 -p 2 -parallel 3 -timeout 60m $(LAB_PACKAGES)

test-lab-thorough: build ## Run the long scripts, and killed rolls
	$(WITH_TOOLS) go test -count=1 -parallel 3 -timeout 60m -tags thorough ./test/e2e -run 'TestThorough|TestKilledRolls'

test-random: ## Run HISTORIES random histories from a new seed, or from SEED
	go test -count=1 -timeout 0 -v ./pkg/internal/engine -run '^TestHistories$$|KilledAtEveryWrite' -rapid.checks=$$(($(HISTORIES) / 2)) -rapid.seed=$(SEED)

test-race: ## Run the packages that have goroutines under the race detector, which needs a C compiler
	CGO_ENABLED=1 go test -race -short -timeout 30m ./pkg/internal/engine -rapid.checks=100
	CGO_ENABLED=1 go test -race -short -timeout 30m $(addprefix ./pkg/internal/,$(CONCURRENT))
	CGO_ENABLED=1 go test -race -timeout 30m ./pkg/internal/repo

test-install: build release-tools ## Install the last commit in every way, and run each in the lab
	test/install.sh

test-crash: build ## Kill the plugin at every write in turn, where test-lab takes a sample
	$(WITH_TOOLS) POOLS_CRASH=all go test -count=1 -timeout 2h -v ./test/e2e -run TestKilled

talos: ## Build real Talos for the lab, into the user's cache
	@test/lab/qemu/recipe/install.sh

test-talos: build talos ## Run the workers' cases on real Talos in QEMU, as root
	$(WITH_TOOLS) POOLS_TALOS=real go test -count=1 -parallel 2 -timeout 2h -v ./test/e2e -run '^TestWorkers$$'
	$(WITH_TOOLS) POOLS_TALOS=real go test -count=1 -timeout 1h -v ./pkg/internal/enginetest -run '^TestHandOver$$'

test-talos-controlplane: build talos ## Run the control plane's cases on real Talos in QEMU, as root
	$(WITH_TOOLS) POOLS_TALOS=real go test -count=1 -parallel 1 -timeout 2h -v ./test/e2e -run '^TestControlPlane$$'

test-openstack: build ## Run the tests on real OpenStack, after test/lab/openstack/install.sh
	mypy --strict --no-site-packages --ignore-missing-imports --allow-subclassing-any --cache-dir bin/mypy-cache test/lab/openstack/recipe/*.py
	$(WITH_TOOLS) go test -count=1 -p 1 -timeout 1h -tags $(OPENSTACK_TAGS) -run OpenStack ./test/e2e ./test/lab/openstack ./pkg/internal/provider/openstack/...

test-openstack-thorough: ## The same with Octavia, killed runs, the network's own test and the lab's
	$(MAKE) test-openstack OPENSTACK_TAGS=openstack,thorough

test-proxmox: ## Run the provider's contract test on a real Proxmox VE; docs/proxmox.md has the variables
	go test -count=1 -timeout 2h -v -tags realproxmox ./pkg/internal/provider/proxmox -run '^TestRealServer$$'

# The linter's cache holds absolute paths. Shared with another clone, it loses sight of the nolint comments.
lint: tools ## Run go vet and golangci-lint
	go vet -tags openstack,thorough ./...
	GOLANGCI_LINT_CACHE="$(CURDIR)/bin/lint-cache" bin/tools/golangci-lint run ./...

lint-release: release-tools ## Check the release workflow with actionlint
	bin/tools/actionlint

demo: build ## Create and scale a cluster in the lab
	$(WITH_TOOLS) test/demo.sh

bench: build ## Run the benchmarks, or those that BENCH matches, after test/lab/openstack/install.sh
	@test/tools.sh bin/tools peers
	$(WITH_TOOLS) go test -tags openstack ./test/bench -run '^$$' -bench '$(BENCH)' -benchtime 1x -timeout 3h -v
	go test ./pkg/internal/rehearsal -run '^$$' -bench '$(BENCH)' -benchtime 5x

clean: ## Remove what was built and fetched
	rm -rf bin dist

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "%-24s %s\n", $$1, $$2 }' Makefile
