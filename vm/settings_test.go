package vm

import (
	"fmt"
	"path"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

const fullLine = `console=ttyS0 quiet podinit.manifest=/a.yaml podinit.manifest="/b c.yaml" ` +
	`podinit.hostname=box podinit.modules=a,b-c podinit.modules=d ` +
	`podinit.mount=LABEL=x:/data/::ro,noatime,commit=5,errors=panic podinit.mount=tag:/share:virtiofs ` +
	`podinit.result=port podinit.end=reboot podinit.wait=1.5 ` +
	`virtio-net.napi_tx=0 virtio_net.name="a b" -- --timeout 5m -e "A=b c" podinit.end=no` + "\n"

func TestCommandLine(t *testing.T) {
	got := Settings{manifests: []string{"/from-file"}, modules: []string{"first"}}
	if err := got.readCommandLine(fullLine); err != nil {
		t.Fatal(err)
	}
	want := Settings{
		manifests: []string{"/a.yaml", "/b c.yaml"}, hostname: "box", modules: []string{"first", "a", "b-c", "d"},
		mounts: []disk{
			{"LABEL=x", "/data", "", unix.MS_RDONLY | unix.MS_NOATIME, "commit=5,errors=panic"},
			{"tag", "/share", "virtiofs", 0, ""},
		},
		result: "port", reboot: true, wait: 1500 * time.Millisecond,
		run:           []string{"--timeout", "5m", "--env", "A=b c", "podinit.end=no"},
		moduleOptions: map[string]string{"virtio_net": `napi_tx=0 name="a b" `},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestEachBadWordIsNamedAndGoodOnesAreKept(t *testing.T) {
	for word, want := range map[string]string{
		"podinit.mnt=x":               "is not a setting; those are control, end,",
		"podinit.manifest":            "needs a value",
		"podinit.manifest=pod.yaml":   "must be an absolute path",
		"podinit.hostname=a/b":        "must be up to 64 letters",
		"podinit.modules=a,,b":        "must be modules' names",
		"podinit.modules=../a.ko":     "must be modules' names",
		"podinit.mount=/dev/vda":      "must be SOURCE:/PATH",
		"podinit.mount=/dev/vda:/.":   "cannot replace the root",
		"podinit.mount=/dev/vda:/run": "cannot hide /run",
		"podinit.mount=share:/share":  "share is not a device, so it needs a type",
		"podinit.result=dev/ttyS1":    "must be an absolute path, or the name",
		"podinit.end=halt":            "must be poweroff or reboot",
		"podinit.mode=server":         "must be job or appliance",
		"podinit.control=vsock:x":     "must be vsock, vsock:PORT",
		"podinit.control=/dev/ttyS1":  "must be vsock, vsock:PORT",
		"podinit.watchdog=1":          "must be off, or a duration",
		"podinit.wait=0":              "must be a duration above 0",
		"podinit.run=--result=/x":     "is not for a machine",
		"podinit.run=-d":              "is not for a machine",
		"ip=rarp":                     `the method "rarp" is not dhcp or off`,
	} {
		var s Settings
		err := s.readCommandLine("podinit.end=reboot " + word + " podinit.result=/r")
		want = fmt.Sprintf("kernel command line: %q: %s", word, want)
		if err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
		if !reflect.DeepEqual(s, Settings{reboot: true, result: "/r", moduleOptions: map[string]string{}}) {
			t.Errorf("%s left %+v", word, s)
		}
	}
}

func TestTheCommandLineReplacesOrClosesStoredControls(t *testing.T) {
	for line, want := range map[string][]Control{
		"":                    {{Port: "stored"}},
		"podinit.control=off": {},
		"podinit.control=vsock podinit.control=vsock:9 podinit.control=a.b": {{Vsock: 703}, {Vsock: 9}, {Port: "a.b"}},
	} {
		s := Settings{controls: []Control{{Port: "stored"}}}
		if err := s.readCommandLine(line); err != nil || !reflect.DeepEqual(s.controls, want) {
			t.Errorf("%q gave %v, %v", line, s.controls, err)
		}
	}
}

func FuzzCommandLine(f *testing.F) {
	for _, seed := range []string{fullLine, "", `"`, `podinit.`, `. = -- --`, `a.="x y`,
		"podinit.mount=:::: ip=[::1]:::", "podinit.wait=99999999999999999999"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, line string) {
		var s Settings
		if err := s.readCommandLine(line); err != nil && !strings.HasPrefix(err.Error(), "kernel command line: ") {
			t.Errorf("the error names no word: %v", err)
		}
		for _, name := range append(s.MountPoints(), s.manifests...) {
			if !path.IsAbs(name) {
				t.Errorf("%q was accepted as a path", name)
			}
		}
		if s.timeout() <= 0 || len(s.hostname) > 64 {
			t.Errorf("accepted %+v", s)
		}
	})
}
