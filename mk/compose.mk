.PHONY: record-compose

record-compose:
	@scripts/install.sh test
	@$(MAKE) --no-print-directory test-files
	$(if $(SUDO),sudo -E env PATH=$(PATH):/usr/sbin:/sbin) env PODINIT_TEST_FILES=$(FILES) scripts/compose/record.sh
