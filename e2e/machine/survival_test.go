package machine

import (
	"strings"
	"testing"
)

// successivePod does another job at each boot, as $JOB says.
const successivePod = `
name: batch
volumes: [{name: data, hostPath: {path: /data}}]
apps:
  - name: job
    rootfs: fs
    volumeMounts: [{name: data, mountPath: /data}]
    command:
      - sh
      - -c
      - |
        echo "job $JOB sees <$(cat /proc/cmdline)>"
        case $JOB in
        fill) cat /dev/zero >/data/full; cat /dev/zero >/full; exit 7 ;;
        boast) rm /data/full; echo "podinit: exit code 0; powering off; token 0"; sleep 1; sync; echo synced ;;
        esac
        exec sleep 999
`

// TestWhatEachBootLeavesOnTheDisks boots one machine three times.
func TestWhatEachBootLeavesOnTheDisks(t *testing.T) {
	v := newVM(t)
	v.write("pod.yaml", successivePod)
	v.pack("pod.yaml --set modules=virtio_pci,virtio_blk --set mount=LABEL=data:/data --set result=/data/result.json")
	disks := v.disk("data", "virtio-blk-pci") + v.disk("state", "virtio-blk-pci")
	const withState = "podinit.mount=LABEL=state:/var/lib/podinit "

	// A job that fills its root, which is the machine's, and the result's disk still has its result.
	console := v.boot("-- -e JOB=fill", disks+"-m 256").ends(7, poweredOff)
	v.contains(console, "job fill sees <>")
	if strings.Count(console, "No space left on device") < 2 {
		t.Error("the job should have filled both filesystems")
	}
	v.result(v.onDisk("data", "result.json"), 7)

	// A machine that is killed has no exit code and no result, whatever its job has printed.
	v.boot(withState+"-- -e JOB=boast", disks).awaitConsole("podinit: exit code 0", "synced")
	v.send(`{"execute": "quit"}`)
	_ = v.qemu.Wait()
	if code := v.qemu.ProcessState.ExitCode(); code != 125 {
		t.Errorf("boot.sh exited with %d for a machine that was killed", code)
	}
	v.run("sh", "-c", "e2fsck -p data.img; [ $? -le 1 ]")
	v.equal(v.onDisk("data", "result.json"), "")

	// The power button switches off a machine that would reboot, and the logs of the last boot are kept.
	v.boot(withState+"podinit.end=reboot -- -e JOB=serve", disks).awaitConsole("job serve sees")
	v.monitor("system_powerdown")
	v.contains(v.ends(143, poweredOff), "pod batch was stopped by SIGTERM (exit 143)")
	v.contains(v.onDisk("state", "pods/batch/record/job.log"), "job serve sees")
	v.contains(v.onDisk("state", "pods/batch/previous/job.log"), "job boast sees")
}

func TestAClaimIsNotKeptInMemory(t *testing.T) {
	v := newVM(t)
	v.write("root/etc/podinit/pod.yaml", `
volumes: [{name: rows, persistentVolumeClaim: {claimName: rows}}]
apps: [{name: db, command: [/init, version], volumeMounts: [{name: rows, mountPath: /rows}]}]`)
	v.packByHand()
	v.boot("", "")
	v.contains(v.ends(125, poweredOff), `volume "rows" is a claim, but this machine would keep it in memory`)
}
