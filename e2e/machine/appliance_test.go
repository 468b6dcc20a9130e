//go:build stress

package machine

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
)

// The DHCP server hears nothing until the object cut is deleted.
const emptyNetwork = sealedNetwork +
	"-chardev null,id=void -object filter-redirector,id=cut,netdev=net,queue=rx,outdev=void "

func (v *vm) awaitHost(words, want string) {
	v.Helper()
	v.await(want+" from "+words, func() bool {
		output, _ := v.tryHost("", strings.Fields(words)...)
		return strings.Contains(output, want)
	})
}

func (v *vm) cutPower() {
	v.Helper()
	v.send(`{"execute": "quit"}`)
	_ = v.qemu.Wait()
}

const shopPod = `
name: shop
envFile: shop.env
include: more/*.yaml
volumes:
  - {name: rows, persistentVolumeClaim: {claimName: rows}}
  - {name: site, hostPath: {path: site}}
  - {name: uploads, hostPath: {path: uploads}}
apps:
  - name: db
    image: base
    volumeMounts: [{name: rows, mountPath: /rows}, {name: site, mountPath: /site}, {name: uploads, mountPath: /uploads}]
    command: [sh, -c, 'echo "boot $(cat /proc/sys/kernel/random/boot_id) of $SHOP"; exec sleep 999']
`

const shopWeb = "apps: [{name: web, image: %s, command: [sh, -c, 'echo web %s $(cat /mark); exec sleep 999']}]"

func TestFaultAppliancePowerCut(t *testing.T) {
	v := newVM(t)
	v.write("shop/pod.yaml", shopPod)
	v.write("shop/shop.env", "SHOP=corner\n")
	v.write("shop/more/web.yaml", fmt.Sprintf(shopWeb, "base", "one"))
	v.write("shop/site/index", "old page\n")
	v.write("shop/site/gone", "")
	v.write("shop/uploads/seed", "from the host\n")
	v.write("fs/mark", "packed")
	v.pack("shop/pod.yaml --image base=fs --set ip=dhcp --set modules=virtio_net" + applianceSettings)
	v.blankDisk()
	devices := stateDisk + controlPort + emptyNetwork

	// It starts with a blank disk and no DHCP server, and takes a lease from one that comes later.
	v.boot("", devices).awaitConsole("/dev/vda is blank; making ext4", "the appliance is up")
	v.host("wait --for ready shop")
	v.contains(v.host("status"), "db", "web", "unning")
	if strings.Contains(v.read("console"), "has the address") {
		t.Error("there should be no lease yet")
	}
	v.monitor("object_del cut")

	// Input, output and the exit code pass whole, through more frames than the window holds.
	var large bytes.Buffer
	for i := range 1_200_000 {
		large.WriteByte(byte(i * i >> 3))
	}
	output, code := v.tryHost(large.String(), "exec", "-i", "shop/db", "--", "sh", "-c", "tee /rows/large; exit 7")
	v.equal(fmt.Sprint(output == large.String(), code), "true 7")
	v.write("order", "two apples\n")
	v.host("cp order shop/db:/rows")
	v.host("exec shop/db -- sh -c", "echo from the app >/uploads/seed; sync")
	firstBoot := strings.TrimSpace(v.host("logs shop/db"))

	// A change that the machine refuses touches no file.
	v.write("shop/site/index", "new page\n")
	v.must(os.Remove(v.path("shop/site/gone")))
	v.write("shop/uploads/seed", "from the host again\n")
	output, code = v.tryHost("", "apply", "shop/pod.yaml", "-p", "80:81")
	v.equal(fmt.Sprint(code, v.host("exec shop/db -- cat /site/index")), "125old page\n")
	v.contains(output, "--publish: the pod is on the host's network")

	// One that it takes brings an image and files, restarts one app, and spares what the app has written.
	v.write("shop/more/web.yaml", fmt.Sprintf(shopWeb, "next", "two"))
	v.write("fs/mark", "sent")
	v.contains(v.host("apply shop/pod.yaml --image next=fs --wait"), "pod/shop configured: web restarted",
		"sending the image next", "/pod/shop/uploads is kept as it is")
	v.awaitHost("logs shop/web", "web two sent")
	v.awaitConsole("eth0 has the address 10.0.2.15/24")
	v.host("exec shop/db -- sync")
	v.cutPower()

	v.boot("podinit.result=/dev/ttyS1", devices)
	v.awaitConsole("/dev/vda was not unmounted; checking it", "the appliance is up")
	v.awaitHost("logs shop/web", "web two sent")
	v.equal(v.host("exec shop/db -- sh -c", "cat /rows/order /site/* /uploads/seed; ls /site"),
		"two apples\nnew page\nfrom the app\nindex\n")
	v.host("cp shop/db:/rows copied")
	v.equal(fmt.Sprint(v.read("copied/large") == large.String()), "true")
	v.equal(strings.TrimSpace(v.host("logs --previous shop/db")), firstBoot)
	v.contains(v.host("why"), "the boot before", "without a shutdown", "pod shop went down with it",
		"db last wrote: "+firstBoot, "web last wrote: web two sent")
	var why struct{ Pod, BootBefore string }
	v.must(json.Unmarshal([]byte(v.host("why -o json")), &why))
	v.contains(why.Pod+" "+why.BootBefore, "shop the boot before")

	v.host("stop --machine")
	console := v.ends(0, poweredOff)
	if strings.Contains(console, "is blank") {
		t.Error("the disk was formatted again")
	}
	v.equal(v.onDisk("state", "machine/files/shop/uploads/seed"), "from the app\n")
	v.contains(v.read("serial"), `"exitCode":0`, `"name":"shop"`)
}

const blogProject = `
services:
  web:
    image: base
    command: httpd -f -p 80 -h /www
    volumes: ["./html:/www:ro", "./data:/data"]
    secrets: [token]
    stop_grace_period: 1s
  client:
    image: base
    depends_on: [web]
    command: [sh, -c, 'until wget -qO- web; do sleep 1; done; echo "for $WHO"; sleep 999']
    stop_grace_period: 1s
secrets: {token: {environment: WHO}}
`

// An earlier init leaves a process behind, which signals the PID 1 of the pod lone as an app's files ask.
const signaller = `#!/bin/sh
mount -t proc proc /proc
mount -t devtmpfs dev /dev
for signal in KILL STOP; do
	until rm /../pod/blog/data/$signal 2>/dev/null; do sleep 1; done
	kill -$signal $(ps | awk '/[p]odinit pod lone/ {print $1}')
done &
exec /init
`

func TestFaultApplianceWatchdog(t *testing.T) {
	v := newVM(t)
	v.write("blog/compose.yaml", blogProject)
	v.write("blog/.env", "WHO=readers\n")
	v.write("blog/html/index.html", "a post\n")
	v.write("first", signaller)
	v.pack("blog --image base=fs --add fs:/ --add first:/first --set modules=softdog" + applianceSettings)
	v.blankDisk()
	v.boot("rdinit=/first", stateDisk+controlPort).awaitConsole("the appliance is up")
	v.host("wait --for ready client")
	v.awaitHost("logs client", "for readers")
	v.contains(v.host("apply blog"), "web.blog unchanged", "client.blog unchanged")
	v.equal(v.host("exec web -- sh -c", "cat /run/secrets/token; echo kept >/data/row; sync"), "readers")

	// A controller would replace a silent pod by itself. This one has none, and uses the machine's image.
	v.write("other/lone.yaml", "apps: [{name: a, image: base, command: [sleep, '999']}]")
	v.host("apply other/lone.yaml --wait")
	v.host("exec web -- touch /data/KILL")
	v.awaitConsole("pod/lone resumed")
	// It counts for the watchdog once it has answered, which it is asked to every 10 s.
	v.host("exec lone -- sleep 25")
	v.host("exec web -- touch /data/STOP")
	v.awaitConsole("the PID 1 of pod lone does not answer")
	v.await("the reset", func() bool { return len(v.shutdown) > 0 })
	v.equal(<-v.shutdown, rebooted)
	_ = v.qemu.Wait()

	// The next boot is an upgrade too, which the pod that the host applied is no part of.
	v.write("fs/mark", "new")
	v.pack("blog --image base=fs --add fs:/ --set modules=softdog" + applianceSettings)
	v.boot("", stateDisk+controlPort).awaitConsole("compose/web.blog configured", "the appliance is up")
	v.contains(v.host("why"), "was ended by the watchdog, since the PID 1 of pod lone did not answer")
	v.host("rollout status web")
	v.equal(v.host("exec web -- cat /data/row /mark"), "kept\nnew")
	v.equal(v.host("exec lone -- sh -c", "cat /mark 2>/dev/null || echo old"), "old\n")
	v.monitor("system_powerdown")
	v.ends(0, poweredOff)
	v.contains(v.onDisk("state", "machine/boot.json"), `"end":"shutdown"`)
}
