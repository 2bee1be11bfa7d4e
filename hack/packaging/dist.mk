# Releasing, and the tests on other platforms. The Makefile includes this.

VERSION ?= $(shell sed -n 's/^var Version = "\(.*\)"/\1/p' internal/api/version/version.go)
# The repository's web address, for the Homebrew formula, and the registry's folder with the prebuilt images. Without one, that part is left out.
REPOSITORY ?=
IMAGES ?=

BUILD := .tools/build
RELEASE_FLAGS = -ldflags='-s -w -X ctrbox/internal/api/version.Version=$(VERSION) -X ctrbox/internal/api/version.Images=$(IMAGES)'
LINUX_ARCHES := amd64 arm64
HOST_ARCH = $(shell $(GO) env GOHOSTARCH)
TRIPLET_amd64 := x86_64-linux-gnu
TRIPLET_arm64 := aarch64-linux-gnu
OLD_CONTAINERD := .tools/containerd-1.6

linux_programs = $(addprefix $(BUILD)/linux-$(1)/,ctrbox ctrbox-agent containerd containerd-shim-runc-v2)
# The compiler and the libseccomp for an architecture that is not the host's.
# Go's build cache ignores what pkg-config says. Its key does cover CGO_LDFLAGS, so another clone links against its own copy.
cross = $(if $(filter $(HOST_ARCH),$(1)),,CC=$(TRIPLET_$(1))-gcc CGO_LDFLAGS="'-L$(CURDIR)/$(BUILD)/libseccomp-$(1)'" \
	PKG_CONFIG_SYSROOT_DIR='$(CURDIR)/$(BUILD)/libseccomp-$(1)' \
	PKG_CONFIG_LIBDIR='$(CURDIR)/$(BUILD)/libseccomp-$(1)/usr/lib/$(TRIPLET_$(1))/pkgconfig')

.PHONY: dist dist-darwin-arm64 $(LINUX_ARCHES:%=dist-linux-%) test-dist test-vm test-kubernetes test-mac test-containerd-1.6 FORCE
.SECONDARY:

dist:
	@hack/setup.sh --dist
	rm -rf dist
	@$(MAKE) --no-print-directory $(LINUX_ARCHES:%=dist-linux-%) dist-darwin-arm64
	hack/packaging/image.sh dist/ctrbox-$(VERSION).oci.tar $(VERSION) $(BUILD) $(LINUX_ARCHES)
	hack/packaging/chart.sh dist/ctrbox-$(VERSION).chart.tgz $(VERSION) $(IMAGES:%=%/ctrbox)
	$(if $(REPOSITORY),hack/packaging/formula.sh '$(REPOSITORY)' $(VERSION) >dist/ctrbox.rb)
	cd dist && sha256sum ctrbox* >SHA256SUMS

# bin/ctrbox writes the shells' completions.
$(LINUX_ARCHES:%=dist-linux-%): dist-linux-%: bin/ctrbox $(call linux_programs,%)
	hack/packaging/release.sh linux $* $(VERSION) $(BUILD)

dist-darwin-arm64: bin/ctrbox $(BUILD)/darwin-arm64/ctrbox $(call linux_programs,arm64)
	hack/packaging/release.sh darwin arm64 $(VERSION) $(BUILD)

$(BUILD)/darwin-arm64/ctrbox: FORCE
	GOOS=darwin GOARCH=arm64 CGO_ENABLED=0 $(GO) build $(RELEASE_FLAGS) -o $@ ./cmd/ctrbox

$(BUILD)/linux-%/ctrbox: FORCE
	$(if $(call cross,$*),test -d $(BUILD)/libseccomp-$* || hack/debian.sh unpack bookworm $* $(BUILD)/libseccomp-$* libseccomp2 libseccomp-dev)
	GOARCH=$* CGO_ENABLED=1 $(call cross,$*) $(GO) build $(RELEASE_FLAGS) -o $@ ./cmd/ctrbox

$(BUILD)/linux-%/ctrbox-agent: FORCE
	GOARCH=$* CGO_ENABLED=0 $(GO) build $(RELEASE_FLAGS) -o $@ ./cmd/ctrbox-agent

$(BUILD)/linux-%/containerd: FORCE
	GOARCH=$* $(BUILD_DAEMON) -o $@ github.com/containerd/containerd/v2/cmd/$(@F)

$(BUILD)/linux-%/containerd-shim-runc-v2: FORCE
	GOARCH=$* $(BUILD_DAEMON) -o $@ github.com/containerd/containerd/v2/cmd/$(@F)

test-dist: dist
	@hack/setup.sh --dist-tests
	$(GO) test $(GO_AS_ROOT) -count=1 -timeout 60m -tags dist -run '^TestDist' $(TESTFLAGS) ./hack/packaging ./internal/sandbox/seccomp

test-vm:
	@hack/setup.sh --vm
	@$(MAKE) --no-print-directory all dist-linux-amd64
	$(GO) test -c -tags vm -o $(BUILD)/guest.test ./hack/vm
	hack/as-root.sh hack/vm/run.sh dist/ctrbox_$(VERSION)_amd64.deb $(BUILD)/guest.test

test-kubernetes:
	@hack/setup.sh --kubernetes
	hack/conda.sh kubernetes cni
	@$(MAKE) --no-print-directory all $(call linux_programs,amd64)
	hack/packaging/image.sh $(BUILD)/image.oci.tar $(VERSION) $(BUILD) amd64
	hack/packaging/chart.sh $(BUILD)/chart.tgz $(VERSION) localhost/ctrbox
	$(GO) test $(GO_AS_ROOT) -count=1 -timeout 2h -tags kubernetes -v $(TESTFLAGS) ./hack/kubernetes

test-mac:
	@hack/setup.sh --mac
	$(GO) test $(GO_AS_ROOT) -count=1 -timeout 6h -tags mac -v $(TESTFLAGS) ./hack/mac

test-containerd-1.6:
	@hack/setup.sh --tests
	test -d $(OLD_CONTAINERD) || hack/debian.sh unpack bookworm $(HOST_ARCH) $(OLD_CONTAINERD) containerd
	CTRBOX_TEST_CONTAINERD='$(CURDIR)/$(OLD_CONTAINERD)/usr/bin' $(MAKE) --no-print-directory test
