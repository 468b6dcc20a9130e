package runtime

import "testing"

// Only the full program has gRPC probes.
const probedByGRPC = "apps: [{name: main, readinessProbe: {grpc: {port: 1}, periodSeconds: 0.05}}]"

func TestASupervisorIsTheFullProgramIfItsPodNeedsThat(t *testing.T) {
	bothEngines(t, func(b *box, _ string) {
		b.Annotations = map[string]string{"podinit/spec": probedByGRPC}
		b.shell("env | grep -c PODINIT_FULL >/v/count; echo >/v/up; exec sleep 999")
		b.start()
		b.awaitFile("v/up")
		b.contains(b.do("exec", b.id, "/proc/1/exe", "status"), "main", "running for")
		b.equal(b.do("exec", b.id, "cat", "/v/count"), "0\n")
	})
}

func TestTheCoreAloneRefusesToSuperviseWhatItCannot(t *testing.T) {
	t.Parallel()
	b := newBox(t, "auto")
	b.useCoreAlone()
	b.Annotations = map[string]string{"podinit/spec": probedByGRPC}
	b.save()
	b.refuses("probe needs the full podinit", "create", b.id)
	b.leftNothing()
}
