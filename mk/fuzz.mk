# Fuzzing and the race detector. docs/internals/testing.md describes these targets.
.PHONY: fuzz race race-units

AS_ROOT := $(if $(SUDO),-exec 'sudo -E env PATH=$(PATH):/usr/sbin:/sbin')

FUZZ      ?= .
FUZZTIME  ?= 15s
FUZZFLAGS ?=

# Go keeps an input that fails in its package's testdata/fuzz, where `make test` runs it.
fuzz:
	@failed=; for test in $$(grep -rEo --include='*_test.go' --exclude-dir=.cache '^func Fuzz\w+' . | sed -E 's,/[^/]*:func ,:,' | sort | grep -E ':.*($(FUZZ))'); do \
		echo "$$test"; \
		go test -run '^$$' -fuzz "^$${test#*:}$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 20x $(FUZZFLAGS) $(AS_ROOT) "$${test%:*}" || failed="$$failed $$test"; \
	done; test -z "$$failed" || { echo "failed:$$failed"; exit 1; }

RACE_FILES := $(CURDIR)/.cache/race
# The packages whose own tests run goroutines.
RACE_UNITS ?= ./reaper ./stage1/internal/... ./stage0/... ./controller/... \
	./internal/control ./internal/logs ./internal/relay ./internal/report
RACE_RUN   ?= .
# These need a virtual machine, or bound memory or tasks, of which the detector takes many.
RACE_SKIP  ?= UnderCgroupV2|^TestCgroup|^TestAsAUser|^TestUser|WithoutRoot|RestartsLeaveNothingInPid1|ProbeOutputIsBounded
RACE_E2E   ?= ./e2e ./e2e/workload

# Unoptimised, they compile in two thirds of the time.
race-units:
	go test -race -vet=off -gcflags='all=-N -l -dwarf=false' -count=1 $(AS_ROOT) $(RACE_UNITS)

# A race ends its process at once, and so fails a test, since nobody reads a detached pod's stderr.
race: RACE_UNITS += ./image/...
race: race-units
	@scripts/install.sh test
	@$(MAKE) --no-print-directory test-files
	@mkdir -p $(RACE_FILES) && rm -rf $(RACE_FILES)/rootfs && cp -a $(FILES)/rootfs $(RACE_FILES) && ln -sf podinit $(RACE_FILES)/podinit-oci
	CGO_ENABLED=1 go build -race -o $(RACE_FILES)/podinit -ldflags '-s -w -linkmode external -extldflags -static $(STAMP)' ./cmd/podinit
	GORACE='halt_on_error=1 atexit_sleep_ms=0' PODINIT_TEST_FILES=$(RACE_FILES) \
		go test -count=1 -timeout 30m -parallel 4 -run '$(RACE_RUN)' -skip '$(RACE_SKIP)' $(AS_ROOT) $(RACE_E2E)
