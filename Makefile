# make        the binaries, in bin/
# make run    set-up, the images, and an example in each language through MCP
# make test   set-up and every test: test-unit, test-e2e and test-soak
# make test-ml  the ml image, and the tests that need it
# make test-browser  the tests that need Chromium, on the host or in a session
# make lint   every linter
# make soak   10,000 calls over two servers, with crashes at random; SOAKFLAGS=-seed=N repeats a run
# make install, make uninstall  under PREFIX
# make dist   archives, .deb packages, the OCI image, the Helm chart and checksums, in dist/
# make test-dist  checks of those, and of every recipe for ARM64
# make test-vm    the .deb in a Debian 13 guest, with a power cut
# make test-kubernetes  the chart and the image, on a real control plane with its node in a guest
# make test-mac   a Mac's clone, with an emulated ARM64 guest as its virtual machine
# make test-containerd-1.6  the tests, against Debian 12's containerd
# make bench  ctrbox beside the same code with no sandbox

GO ?= go
PREFIX ?= /usr/local
export GOFLAGS += -trimpath -buildvcs=false

DAEMONS := bin/containerd bin/containerd-shim-runc-v2 bin/ctr
DAEMON_TAGS := no_btrfs,no_devmapper,no_zfs,no_cri,no_tracing
BUILD_DAEMON = CGO_ENABLED=0 $(GO) build -tags $(DAEMON_TAGS) -ldflags='-s -w'

ifeq ($(shell uname -s),Darwin)
include hack/mac/mac.mk
else

# Only the programs that Go has built run as root, so Go's caches stay the user's own.
GO_AS_ROOT := -exec '$(CURDIR)/hack/as-root.sh'
ROOT_TEST = $(GO) test $(GO_AS_ROOT) -count=1 -timeout 90m

.PHONY: all race setup ready images run test test-unit test-e2e test-soak test-ml test-browser soak lint bench bin/ctrbox bin/ctrbox-agent

all: bin/ctrbox bin/ctrbox-agent $(DAEMONS)

bin/ctrbox:
	CGO_ENABLED=1 $(GO) build -o $@ ./cmd/ctrbox

bin/ctrbox-agent:
	CGO_ENABLED=0 $(GO) build -ldflags='-s -w' -o $@ ./cmd/ctrbox-agent

# Go leaves a binary that is up to date alone, so touch tells make.
$(DAEMONS): bin/%: go.mod
	$(BUILD_DAEMON) -o $@ github.com/containerd/containerd/v2/cmd/$*
	@touch $@

# What black-box tests with -race run. ctrbox finds its other programs beside itself.
race: bin/ctrbox-agent $(DAEMONS)
	CGO_ENABLED=1 $(GO) build -race -o bin/race/ctrbox ./cmd/ctrbox
	for name in $(^F); do test -L bin/race/$$name || ln -s ../$$name bin/race; done

setup:
	@hack/setup.sh

ready: setup
	@$(MAKE) --no-print-directory all

images: ready
	hack/as-root.sh bin/ctrbox images build

run: images
	$(GO) run $(GO_AS_ROOT) ./hack/demo

bench: ready
	$(GO) run $(GO_AS_ROOT) ./hack/bench $(BENCHFLAGS)

# sudo asks for a password first, and not in the middle of two packages' output.
test:
	@hack/setup.sh --tests
	@hack/as-root.sh true
	@$(MAKE) --no-print-directory --keep-going --jobs=1 test-unit test-e2e test-soak

test-unit:
	$(GO) test -race -count=1 $(TESTFLAGS) ./...

# Most of a package's tests run one by one, so two packages at a time fill two cores. More would starve the sandboxes there.
test-e2e:
	$(ROOT_TEST) -tags e2e -p 2 -skip '^TestSoak$$' $(TESTFLAGS) ./...

test-soak:
	$(ROOT_TEST) -tags e2e -race $(TESTFLAGS) ./hack/soak

test-ml: setup
	$(ROOT_TEST) -tags e2e,ml -run '^TestML' $(TESTFLAGS) ./internal/e2e/languages ./internal/e2e/warm

test-browser:
	@hack/setup.sh --browser
	$(ROOT_TEST) -tags e2e,browser -run '^TestBrowser' $(TESTFLAGS) ./internal/e2e/languages ./internal/e2e/processes

soak: setup
	$(ROOT_TEST) -tags e2e -v ./hack/soak -calls=10000 $(SOAKFLAGS)

lint:
	@hack/setup.sh --linters
	hack/lint.sh

include hack/packaging/dist.mk

endif

.PHONY: install uninstall clean

# make passes these to the recipes' shell as they are, whatever characters they hold.
install uninstall: export PREFIX := $(PREFIX)

install:
	hack/install.sh --files-only --prefix "$$PREFIX"

uninstall:
	hack/install.sh --uninstall --files-only --prefix "$$PREFIX"

clean:
	rm -rf bin libexec dist .tools
