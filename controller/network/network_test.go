package network

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"podinit/controller/network/internal/topology"
	"podinit/manifest"
	"podinit/stage0/pods"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// openWithPod returns a network with one pod, which lives until its directory is released, and the roster's path.
func openWithPod(t *testing.T) (n *Network, dir *pods.Dir, roster string) {
	t.Helper()
	config := Config{Root: t.TempDir(), Dir: t.TempDir(), Namespace: "shop", Warn: func(err error) { t.Error(err) }}
	n, err := Open(config, manifest.Networking{})
	must(t, err)
	dir, err = pods.Claim(config.Root, manifest.Identity{Namespace: "shop", Name: "web"}.Key())
	must(t, err)
	must(t, dir.Record(pods.State{Namespace: "shop"}))
	_, err = n.add(&topology.Pod{Name: "web", HostNetwork: true}, true)
	must(t, err)
	roster = filepath.Join(config.Dir, rosterFile)
	must(t, os.WriteFile(roster, nil, 0o600))
	return n, dir, roster
}

func TestTheNetworkEndsWithAPodThatIsStillExiting(t *testing.T) {
	t.Parallel()
	n, dir, roster := openWithPod(t)
	time.AfterFunc(exitTime/50, dir.Release)
	n.Close()
	if _, err := os.Stat(roster); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the network was left as it was: %v", err)
	}
}

func TestTheNetworkStaysForAPodThatRunsOn(t *testing.T) {
	t.Parallel()
	n, dir, roster := openWithPod(t)
	defer dir.Release()
	n.Close()
	_, err := os.Stat(roster)
	must(t, err)
}

func TestServicesCanBeRemovedAsTheNetworkEnds(t *testing.T) {
	t.Parallel()
	n, dir, _ := openWithPod(t)
	dir.Release()
	n.Close()
	must(t, n.Set(manifest.Networking{}))
}
