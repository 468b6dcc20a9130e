.PHONY: stress

CHECKED := $(CHECKED),stress
SEED    ?= 1

# The whole fault plan, row by row. RUN chooses rows. docs/internals/testing.md lists them.
stress:
	@scripts/install.sh test
	@$(MAKE) --no-print-directory test-files
	PODINIT_TEST_FILES=$(FILES) PODINIT_TEST_SEED=$(SEED) go test -tags=$(TAGS),stress -count=1 -p 1 -parallel 1 -timeout 90m -v -run '^TestFault($(RUN))' \
		$(if $(SUDO),-exec 'sudo -E env PATH=$(PATH):/usr/sbin:/sbin') ./policy ./e2e/stress ./e2e/machine ./e2e/example
