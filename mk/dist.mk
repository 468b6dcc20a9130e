# Installing, and making packages. docs/guides/install.md describes these targets.
PREFIX     ?= /usr/local
DIST       ?= dist
ARCHES     ?= amd64 arm64
FORMATS    ?= tar deb rpm apk image
# A deb must have this field. Whoever publishes one gives their own name.
MAINTAINER ?= podinit
SOURCE_DATE_EPOCH ?= $(shell scripts/version.sh time)

NFPM      := .cache/nfpm-v2.48.0/nfpm
GENERATED := .cache/generated
# sudo is only for a place that the user cannot write.
INSTALL_FILES = $(shell dir='$(DESTDIR)$(PREFIX)/bin'; until [ -e "$$dir" ]; do dir=$$(dirname "$$dir"); done; [ -w "$$dir" ] || echo $(SUDO)) \
	env DESTDIR='$(DESTDIR)' PREFIX='$(PREFIX)' packaging/files.sh

.PHONY: install uninstall dist generated check-dist test-arm64

install:
	@scripts/install.sh build
	@$(MAKE) --no-print-directory generated
	packaging/notices.sh >$(GENERATED)/THIRD-PARTY-NOTICES
	$(INSTALL_FILES) install bin/podinit $(GENERATED)/THIRD-PARTY-NOTICES

uninstall:
	$(INSTALL_FILES) uninstall

generated: build
	@mkdir -p $(GENERATED)
	CGO_ENABLED=1 go run ./cmd/internal/manual '$(VERSION)' $$(date -u -d @$(or $(SOURCE_DATE_EPOCH),$$(date +%s)) +%F) >$(GENERATED)/podinit.1
	gzip -9nkf $(GENERATED)/podinit.1
	for shell in bash zsh fish; do bin/podinit completion $$shell >$(GENERATED)/podinit.$$shell || exit; done

dist: $(if $(filter deb rpm apk,$(FORMATS)),$(NFPM))
	$(if $(and $(VERSION),$(SOURCE_DATE_EPOCH)),,$(error outside a git checkout, give VERSION and SOURCE_DATE_EPOCH))
	@scripts/install.sh $(if $(filter-out $(shell go env GOHOSTARCH),$(ARCHES)),dist,build)
	@$(MAKE) --no-print-directory generated $(addprefix release-,$(ARCHES))
	@$(foreach name,DIST ARCHES FORMATS MAINTAINER NFPM VERSION COMMIT SOURCE_DATE_EPOCH,$(name)='$($(name))') packaging/dist.sh

# A release takes no flags from the user's Go settings, and has no build id, which would hash paths.
release-%: GOFLAGS := -buildvcs=false -trimpath -tags=$(TAGS)
release-%:
	packaging/cross.sh $* scripts/build.sh .cache/release/$* '$(STAMP) -buildid='
	packaging/cross.sh $* packaging/notices.sh >.cache/release/$*/THIRD-PARTY-NOTICES

$(NFPM):
	GOFLAGS= GOBIN=$(CURDIR)/$(@D) go install github.com/goreleaser/nfpm/v2/cmd/nfpm@$(subst .cache/nfpm-,,$(@D))

check-dist:
	@scripts/install.sh check-dist
	packaging/check.sh $(CHECKS)

test-arm64:
	@scripts/install.sh arm64
	@$(MAKE) --no-print-directory build release-arm64
	scripts/arm64.sh
