# The Makefile's targets on a Mac, which has GNU make 3.81. Go builds the Linux programs here, and the rest happens in the virtual machine.

ARCH := $(subst x86_64,amd64,$(shell uname -m))
# bin/ctrbox looks for them here, as it does under a prefix.
FOR_MACHINE := libexec/ctrbox/linux-$(ARCH)
IN_MACHINE := test test-unit test-e2e test-soak test-ml test-browser soak bench lint

.PHONY: all ready images run bin/ctrbox $(FOR_MACHINE) $(IN_MACHINE)

all: bin/ctrbox $(FOR_MACHINE)

ready: all

bin/ctrbox:
	CGO_ENABLED=0 $(GO) build -o $@ ./cmd/ctrbox

$(FOR_MACHINE):
	GOOS=linux GOARCH=$(ARCH) $(BUILD_DAEMON) -o $@/ ./cmd/ctrbox ./cmd/ctrbox-agent \
		github.com/containerd/containerd/v2/cmd/containerd github.com/containerd/containerd/v2/cmd/containerd-shim-runc-v2

images: all
	bin/ctrbox setup --yes --no-share --registries=false

run: images
	$(GO) run ./hack/demo

$(IN_MACHINE): images
	hack/mac/make-there.sh $@ "TESTFLAGS=$$TESTFLAGS" "SOAKFLAGS=$$SOAKFLAGS" "BENCHFLAGS=$$BENCHFLAGS"
