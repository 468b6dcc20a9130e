# seccomp links libseccomp for the libcontainer engine; the rest keep the binary static and quick to start.
TAGS    := seccomp,netgo,osusergo,runc_nocriu,urfave_cli_no_docs
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
SUDO    := $(if $(filter 0,$(shell id -u)),,sudo)

.PHONY: build demo test lint bench clean

build:
	CGO_ENABLED=1 go build -trimpath -tags $(TAGS) -o bin/podinit \
		-ldflags '-s -w -linkmode external -extldflags -static -X main.version=$(VERSION)' ./cmd/podinit
