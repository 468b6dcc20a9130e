package cgroup

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/moby/sys/mountinfo"
	"github.com/moby/sys/userns"
	"github.com/opencontainers/cgroups"
	_ "github.com/opencontainers/cgroups/devices" // Sets cgroups.DevicesSetV1 and V2.
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
	"pgregory.net/rapid"
)

// probeVariable names, for a child of the test, a directory of device nodes.
const probeVariable = "PROBE_DEVICES"

func TestMain(m *testing.M) {
	if dir := os.Getenv(probeVariable); dir != "" {
		probeDevices(dir)
		return
	}
	os.Exit(m.Run())
}

// eachNode visits devices whose numbers are set aside for local use. No test opens one.
func eachNode(visit func(name string, mode uint32, number int)) {
	for _, kind := range []uint32{unix.S_IFCHR, unix.S_IFBLK} {
		for _, major := range []uint32{60, 61} {
			for minor := range uint32(2) {
				visit(fmt.Sprintf("%o-%d-%d", kind, major, minor), kind|0o600, int(unix.Mkdev(major, minor)))
			}
		}
	}
}

// probeDevices waits for the end of stdin, and then prints what its cgroup lets it do with each node.
func probeDevices(dir string) {
	_, _ = os.Stdin.Read(make([]byte, 1))
	eachNode(func(name string, mode uint32, number int) {
		fmt.Print(name)
		for _, access := range []uint32{unix.R_OK, unix.W_OK, unix.R_OK | unix.W_OK} {
			fmt.Print(" ", unix.Access(dir+"/"+name, access) == nil)
		}
		fmt.Println("", unix.Mknod(dir+"/new", mode, number) == nil)
		_ = os.Remove(dir + "/new")
	})
}

// verdicts runs probeDevices in a new cgroup below parent, which restrict has limited.
func verdicts(t *rapid.T, parent Dir, nodes string, restrict func(Dir) error) string {
	group := Group{parent}.Child("podinit-test-" + strconv.Itoa(os.Getpid()))
	if err := group.Create(); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = group.RemoveOnceIdle() }()
	if err := restrict(group[0]); err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	probe := exec.Command("/proc/self/exe")
	probe.Env = []string{probeVariable + "=" + nodes}
	probe.Stdout = &out
	stdin, err := probe.StdinPipe()
	if err == nil {
		err = probe.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	joinErr := group[0].write("cgroup.procs", strconv.Itoa(probe.Process.Pid))
	_ = stdin.Close()
	if err := probe.Wait(); err != nil || joinErr != nil {
		t.Fatal(err, joinErr)
	}
	return out.String()
}

func drawRule(t *rapid.T) specs.LinuxDeviceCgroup {
	if rapid.IntRange(0, 9).Draw(t, "for all") == 9 {
		return specs.LinuxDeviceCgroup{Allow: rapid.Bool().Draw(t, "allow"), Access: "rwm"}
	}
	return specs.LinuxDeviceCgroup{
		Allow:  true,
		Type:   rapid.SampledFrom([]string{"c", "b"}).Draw(t, "type"),
		Major:  optional[int64](t, "major", 60, 61, -1),
		Minor:  optional[int64](t, "minor", 0, 1),
		Access: rapid.SampledFrom([]string{"r", "w", "m", "rw", "mr", "rwm"}).Draw(t, "access"),
	}
}

// ownCgroup returns this process's cgroup in the unified hierarchy, or else in v1's for devices.
func ownCgroup(t *testing.T, v2 bool) Dir {
	mounts, mountsErr := mountinfo.GetMounts(nil)
	memberships, err := ownMemberships()
	if err != nil || mountsErr != nil {
		t.Fatal(err, mountsErr)
	}
	for _, m := range memberships {
		if m.V2 == v2 && (v2 || Group{m.Dir}.Has(devices)) && m.locate(mounts, m.name) != "" && m.writable() {
			return m.Dir
		}
	}
	t.Skip("this host has no such hierarchy that may be written")
	return Dir{}
}

func TestDeviceRulesGiveRuncsVerdicts(t *testing.T) {
	if os.Geteuid() != 0 || userns.RunningInUserNS() {
		t.Skip("only the real root can restrict devices")
	}
	nodes := t.TempDir()
	eachNode(func(name string, mode uint32, number int) {
		if err := unix.Mknod(filepath.Join(nodes, name), mode, number); err != nil {
			t.Skip("device nodes cannot be made here: ", err)
		}
	})
	for name, setByRunc := range map[string]func(string, *cgroups.Resources) error{
		"v1": cgroups.DevicesSetV1,
		"v2": cgroups.DevicesSetV2,
	} {
		t.Run(name, func(t *testing.T) {
			parent := ownCgroup(t, name == "v2")
			seen := map[string]bool{}
			rapid.Check(t, func(t *rapid.T) {
				rules := rapid.SliceOfN(rapid.Custom(drawRule), 1, 6).Draw(t, "rules")
				config, err := convert(&specs.LinuxResources{Devices: rules})
				if err != nil {
					t.Fatal(err)
				}
				ours := verdicts(t, parent, nodes, func(d Dir) error { return Group{d}.setDevices(rules) })
				theirs := verdicts(t, parent, nodes, func(d Dir) error { return setByRunc(d.Path, config.Resources) })
				if ours != theirs {
					t.Fatalf("ours:\n%s\nrunc's:\n%s", ours, theirs)
				}
				seen[ours] = true
			})
			if len(seen) < 10 {
				t.Errorf("the rules gave only %d sets of verdicts, so they cannot have been enforced", len(seen))
			}
		})
	}
}
