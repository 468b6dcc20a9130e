.PHONY: record-api-server

CHECKED := $(CHECKED),apiserver
CASES   ?= 20000

# Asks a real Kubernetes API server about CASES generated objects, and records its verdicts on the first of them.
record-api-server:
	go test -tags=$(TAGS),apiserver -c -o .cache/apiserver.test ./manifest/apiserver
	bin=$$(scripts/fetch.sh api-server) && $(SUDO) env PATH="$$bin:$$PATH" SANDBOX_TIMEOUT=3600 \
		scripts/sandbox.sh $(CURDIR)/scripts/api-server.sh $(CURDIR)/.cache/apiserver.test -cases $(CASES)
