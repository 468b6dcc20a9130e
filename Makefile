# seccomp links libseccomp for the libcontainer engine; the rest keep the binary static and quick to start.
TAGS    := seccomp,netgo,osusergo,runc_nocriu
# vet and lint also see the files that only these tags build.
CHECKED := $(TAGS),conformance
VERSION := $(shell scripts/version.sh version)
COMMIT  := $(shell scripts/version.sh commit)
STAMP   := -X main.version=$(VERSION) -X podinit/internal/version.number=$(VERSION) -X main.commit=$(COMMIT)
SUDO    := $(if $(filter 0,$(shell id -u)),,sudo)
FILES   := $(CURDIR)/.cache/test
# podinit's other names.
LINKS   := podinit-oci containerd-shim-podinit-v2

# One set of flags for every build, so that they share Go's cache.
export GOFLAGS := $(shell go env GOFLAGS) -trimpath -tags=$(TAGS)

.PHONY: build demo test test-files vet lint bench record-kubelet clean

build:
	scripts/build.sh bin '$(STAMP)'
	@for name in $(LINKS); do ln -sf podinit bin/$$name; done

# The demo's pod is meant to fail, with exit code 3.
demo:
	@scripts/install.sh build
	@$(MAKE) --no-print-directory build
	$(SUDO) bin/podinit run --net private examples/demo.yaml; test $$? = 3

test:
	@scripts/install.sh test
	@$(MAKE) --no-print-directory test-files
	PODINIT_TEST_FILES=$(FILES) go test -vet=off -count=1 -timeout 15m $(if $(SUDO),-exec 'sudo -E env PATH=$(PATH):/usr/sbin:/sbin') ./...

test-files: build $(FILES)/rootfs/bin/busybox
	@for name in podinit podinit-core; do cmp -s bin/$$name $(FILES)/$$name || install bin/$$name $(FILES)/$$name; done
	@for name in $(LINKS); do ln -sf podinit $(FILES)/$$name; done
	go build -o $(FILES)/rootfs/bin/payload -ldflags '-s -w' ./testdata/payload

$(FILES)/rootfs/bin/busybox: scripts/rootfs.sh
	scripts/rootfs.sh $(FILES)/rootfs

vet:
	go vet -tags $(CHECKED) ./... ./testdata/payload

lint:
	bin=$$(scripts/fetch.sh golangci-lint) && "$$bin/golangci-lint" run --build-tags $(CHECKED) ./... ./testdata/payload

bench:
	@scripts/install.sh bench
	@$(MAKE) --no-print-directory build
	go build -o .cache/bench ./bench
	go build -o .cache/empty -ldflags '-s -w -linkmode external -extldflags -static' ./testdata/empty
	CGO_ENABLED=0 go build -o .cache/empty-pure -ldflags '-s -w' ./testdata/empty
	peers=$$(scripts/fetch.sh peers) && node=$$(scripts/fetch.sh containerd):$$(scripts/fetch.sh kubelet) && \
		compose=$$(scripts/fetch.sh compose) && \
		$(SUDO) env PEERS="$$peers" NODE_TOOLS="$$node" COMPOSE_TOOLS="$$compose" SANDBOX_TIMEOUT=2400 scripts/sandbox.sh .cache/bench $(BENCH)
	go test -run '^$$' -bench Step ./policy

record-kubelet:
	$(SUDO) scripts/kubelet/record.sh

include $(wildcard mk/*.mk)

clean:
	$(SUDO) rm -rf bin dist .cache
