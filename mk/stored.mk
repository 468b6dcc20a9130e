.PHONY: stored-state test-upgrade

CHECKED := $(CHECKED),upgrade
RELEASE ?= 3810e62
EARLIER := $(CURDIR)/.cache/earlier-$(RELEASE)

# Upgrades to this build under workloads that the commit RELEASE has started.
test-upgrade: $(EARLIER)/bin/podinit
	@scripts/install.sh test
	@$(MAKE) --no-print-directory test-files
	PODINIT_TEST_FILES=$(FILES) PODINIT_TEST_EARLIER=$< go test -tags=$(TAGS),upgrade -count=1 -v -run EarlierRelease \
		$(AS_ROOT) ./e2e/stored

$(EARLIER)/bin/podinit:
	mkdir -p $(EARLIER) && git archive $(RELEASE) | tar -x -C $(EARLIER)
	$(MAKE) -C $(EARLIER) build

# Adds what this build stores to the test data. Run it when a stored format
# changes, with a new NUMBER, and never change or remove an earlier archive.
stored-state: DATA = $(CURDIR)/e2e/stored/testdata
stored-state: ARCHIVE = $(DATA)/state-$(NUMBER).tar.gz
stored-state:
	$(if $(NUMBER),,$(error give the archive a NUMBER))$(if $(wildcard $(ARCHIVE)),$(error $(ARCHIVE) exists))
	@scripts/install.sh test
	@$(MAKE) --no-print-directory test-files
	$(SUDO) env FILES=$(FILES) scripts/sandbox.sh bash $(DATA)/write.sh $(ARCHIVE)
	$(SUDO) env FILES=$(FILES) scripts/sandbox.sh bash $(DATA)/write-application.sh $(DATA)/application-$(NUMBER).tar.gz
