package netd

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"podinit/internal/podtest"
	"podinit/internal/report"
	"podinit/vm/netconf"
)

// isolated runs the test again in network and pid namespaces of its own, and is true there.
func isolated(t *testing.T) bool {
	const variable = "PODINIT_TEST_ISOLATED"
	if os.Getenv(variable) != "" && os.Getpid() == 1 {
		return true
	}
	podtest.Need(t, "busybox", "ip")
	if os.Geteuid() != 0 {
		podtest.Missing(t, "root")
	}
	again := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	again.Env = append(os.Environ(), variable+"=1")
	again.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWPID}
	if out, err := again.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return false
}

func shell(t *testing.T, script string) string {
	t.Helper()
	out, err := exec.Command("sh", "-ec", script).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain for %s\n%s", what, shell(t, "ip addr; ip route"))
		}
	}
}

// serve runs busybox's DHCP server at the far end of a new eth1, until stop.
func serve(t *testing.T, settings string) (stop func()) {
	dir := t.TempDir()
	config := filepath.Join(dir, "udhcpd.conf")
	settings += "interface far\nmin_lease 1\nlease_file " + dir + "/leases\npidfile " + dir + "/pid\n"
	if err := os.WriteFile(config, []byte(settings), 0o644); err != nil {
		t.Fatal(err)
	}
	server := exec.Command("sh", "-ec", "read moved; ip addr add 192.0.2.1/24 dev far; ip link set far up; "+
		"busybox udhcpd -f -a 1 "+config+" & read stop; kill $!; ip link set far netns 1")
	server.SysProcAttr, server.Stderr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}, os.Stderr
	input, err := server.StdinPipe()
	if err == nil {
		err = server.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	shell(t, "ip link set far netns "+strconv.Itoa(server.Process.Pid))
	_, _ = fmt.Fprintln(input)
	return func() {
		_, _ = fmt.Fprintln(input)
		if err := server.Wait(); err != nil {
			t.Fatal(err)
		}
	}
}

func TestLeaseIsTakenRenewedLostAndReplaced(t *testing.T) {
	if !isolated(t) {
		return
	}
	shell(t, "ip link add eth1 type veth peer name far")
	var resolvConf atomic.Value
	messages, err := os.Create(filepath.Join(t.TempDir(), "messages"))
	if err != nil {
		t.Fatal(err)
	}
	d := &daemon{reporter: report.New(messages, report.Options{})}
	d.writeResolver = func(text []byte) error {
		resolvConf.Store(string(text))
		return nil
	}
	specs := []netconf.Spec{{Device: "eth1", DHCP: true}}
	has := func(text string) bool { return strings.Contains(shell(t, "ip addr show eth1; ip route"), text) }

	brief, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err = d.configure(brief, specs)
	if err == nil || !strings.Contains(err.Error(), "configure eth1: DHCP: no server answered") {
		t.Fatalf("with no server: %v", err)
	}

	const common = "opt subnet 255.255.255.0\nopt lease 4\nopt domain example.test\nopt hostname given\nopt mtu 1400\n"
	const first = common + "start 192.0.2.9\nend 192.0.2.9\n"
	stop := serve(t, first+"opt router 192.0.2.1\nopt dns 192.0.2.53\n")
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	hostname, err := d.configure(ctx, specs)
	if hostname != "given" || err != nil || resolvConf.Load() != "search example.test\nnameserver 192.0.2.53\n" ||
		!has("192.0.2.9/24") || !has("default via 192.0.2.1") || !has("mtu 1400") {
		t.Fatal(hostname, err, resolvConf.Load(), shell(t, "ip addr; ip route"))
	}

	// Only a renewal is sent from the leased address, and so needs the server's hardware address.
	eventually(t, "a renewal", func() bool { return strings.Contains(shell(t, "ip neigh show 192.0.2.1"), "lladdr") })
	stop()
	eventually(t, "the lease to run out", func() bool { return !has("192.0.2.9") && !has("default via") })
	if text := shell(t, "cat "+messages.Name()); !strings.Contains(text, "eth1 has lost its lease of 192.0.2.9/24") {
		t.Error(text)
	}

	const second = common + "start 192.0.2.20\nend 192.0.2.20\n"
	defer serve(t, second+"opt dns 192.0.2.54\nopt staticroutes 198.51.100.0/24 192.0.2.7\n")()
	eventually(t, "another lease", func() bool {
		return has("192.0.2.20/24") && has("198.51.100.0/24 via 192.0.2.7") &&
			resolvConf.Load() == "search example.test\nnameserver 192.0.2.54\n"
	})
}
