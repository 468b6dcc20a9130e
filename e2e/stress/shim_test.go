//go:build stress

package stress

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"syscall"
	"testing"
	"time"

	runtime "k8s.io/cri-api/pkg/apis/runtime/v1"

	"podinit/internal/podtest/cri"
	"podinit/internal/podtest/node"
)

func TestFaultKillShim(t *testing.T) { node.Sandboxed(t, killShimsAndContainerd) }

func TestFaultKillShimOnContainerd2(t *testing.T) {
	node.Sandboxed(t, killShimsAndContainerd, "containerd")
}

// killShimsAndContainerd kills a Pod's shim, containerd, or both, at a random point of that Pod's
// life. Another Pod, which restarts in place all the while, must live through it all.
func killShimsAndContainerd(t *testing.T) {
	const rounds, image = 60, "localhost/busybox:1"
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("PODINIT_TEST_SEED"), "1"), 10, 64)
	must(t, err)
	dice := rand.New(rand.NewPCG(seed, 0))
	client := node.StartContainerdWithShim(t, node.Busybox(t))
	const crashes = "groups: [{name: all, strategy: one_for_all, members: [db, web], maxRestarts: 100000}]"
	run := func(name, dbScript string) (*cri.Pod, cri.Container, error) {
		pod, err := client.Run(cri.PodOptions{Name: name, Spec: crashes, HostNetwork: true, SharePids: true})
		if err != nil {
			return nil, cri.Container{}, err
		}
		db, err := pod.Start(pod.ContainerConfig("db", image, "sh", "-c", dbScript))
		if err == nil {
			_, err = pod.Start(pod.ContainerConfig("web", image, "sleep", "999"))
		}
		return pod, db, err
	}
	live := func(name string) error {
		pod, db, err := run(name, "sleep 999 & sleep .05; exit 1")
		if err != nil {
			return err
		}
		_, _ = db.Exec("sleep", ".1")
		return pod.Remove()
	}
	began := time.Now()
	must(t, live("measured"))
	lifetime := time.Since(began)
	bystander, steady, err := run("bystander", "echo up; sleep 1; exit 1")
	must(t, err)
	spared := node.ShimOf(t, bystander.ID)

	for round := range rounds {
		over := make(chan struct{})
		go func() {
			defer close(over)
			_ = live(fmt.Sprint("victim-", round))
		}()
		time.Sleep(time.Duration(dice.Int64N(int64(lifetime))))
		killsShim, killsContainerd := round%3 != 0, round%3 != 1
		if killsContainerd {
			node.KillContainerd(t)
		}
		for _, pid := range node.Processes(t, "podinit-shim") {
			if killsShim && pid != spared {
				_ = syscall.Kill(pid, syscall.SIGKILL)
			}
		}
		if killsContainerd {
			node.RestartContainerd(t, client)
		}
		<-over
		node.Await(t, "the Pod's removal", func() bool { return removeAllBut(t, client, bystander.ID) })
		if steady.HasExited() {
			t.Fatalf("round %d: the other Pod has ended: %v\n%s", round, steady.Status(), steady.Log())
		}
	}
	logged := len(steady.Log())
	node.Await(t, "the other Pod's next restart", func() bool { return len(steady.Log()) > logged })
	must(t, bystander.Remove())
	// containerd clears up at its start what it has lost track of.
	node.KillContainerd(t)
	node.RestartContainerd(t, client)
	node.AwaitNoShimRemains(t)
}

// removeAllBut does what the kubelet does with Pods that it no longer wants, and reports whether none was left.
func removeAllBut(t *testing.T, client *cri.Client, kept string) (done bool) {
	listed, err := cri.Call(client.ListPodSandbox, &runtime.ListPodSandboxRequest{})
	for _, sandbox := range listed.GetItems() {
		if sandbox.Id == kept {
			continue
		}
		if err := (&cri.Pod{Client: client, ID: sandbox.Id}).Remove(); err != nil {
			t.Log(err)
		}
	}
	return err == nil && len(listed.Items) == 1
}
