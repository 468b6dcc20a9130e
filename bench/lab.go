package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// A lab is the files that all entrants share. Every app is testdata/stamp.c,
// which reports on a FIFO, so no runtime's own logging is in the figures.
type lab struct {
	dir, podinit string
	fifo         *os.File
	stamps       *bufio.Reader
	// peerThread runs functions in the mount namespace that peers start in.
	peerThread chan func()

	loadImages, makeLargeImage, makeFloor func()
	importPeakKB                          int64
	// detached are the pods that a contest has left running.
	detached []string
	remarks  []string
}

func newLab() *lab {
	if os.Getenv("IN_SANDBOX") == "" {
		log.Fatal("run this with `make bench`, which keeps the peers' cgroups and state off the machine")
	}
	podinit, err := filepath.Abs(cmp.Or(os.Getenv("PODINIT"), "bin/podinit"))
	l := &lab{dir: os.Getenv("W"), podinit: podinit, peerThread: make(chan func())}
	must(err)
	for _, dir := range []string{"out", "rootfs/proc", "rootfs/sys", "rootfs/dev", "rootfs/etc", "rootfs/out"} {
		must(os.MkdirAll(l.path(dir), 0o755))
	}
	run(exec.Command("gcc", "-O2", "-static", "-o", l.path("rootfs/stamp"), "testdata/stamp.c"))
	must(unix.Mkfifo(l.path("out/stamps"), 0o666))
	l.fifo, err = os.OpenFile(l.path("out/stamps"), os.O_RDWR, 0)
	must(err)
	l.stamps = bufio.NewReader(l.fifo)
	l.loadImages, l.makeLargeImage = sync.OnceFunc(l.prepareImages), sync.OnceFunc(l.writeLargeImage)
	l.makeFloor = sync.OnceFunc(l.buildFloor)
	go l.servePeers()
	return l
}

// withOther has another build of podinit do an entrant's work. Pods that the contest keeps running are
// those of the first build.
func (l *lab) withOther(podinit string, e entrant) entrant {
	return entrant{name: "the other podinit", once: func() time.Duration {
		own := l.podinit
		defer func() { l.podinit = own }()
		l.podinit = podinit
		return e.once()
	}}
}

// servePeers hides a hybrid host's unified hierarchy, on which crun gives up.
func (l *lab) servePeers() {
	runtime.LockOSThread()
	must(unix.Unshare(unix.CLONE_NEWNS), unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""))
	if unix.Unmount("/sys/fs/cgroup/unified", unix.MNT_DETACH) == nil {
		must(unix.Mount("", "/", "", unix.MS_REC|unix.MS_SHARED, ""))
	}
	for work := range l.peerThread {
		work()
	}
}

// startPeer returns once the command has been started.
func (l *lab) startPeer(cmd *exec.Cmd) *exec.Cmd {
	cmd.Stderr = os.Stderr
	started := make(chan error)
	l.peerThread <- func() { started <- cmd.Start() }
	must(<-started)
	return cmd
}

func (l *lab) runPeer(cmd *exec.Cmd) { finish(l.startPeer(cmd), 0) }

func finish(cmd *exec.Cmd, code int) {
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() != code {
		log.Fatalf("%s: %v", cmd, err)
	}
}

func run(cmd *exec.Cmd) {
	if out, err := cmd.CombinedOutput(); err != nil {
		log.Fatalf("%s: %v\n%s", cmd, err, out)
	}
}

func (l *lab) path(name string) string { return filepath.Join(l.dir, name) }

func (l *lab) write(name, text string) string {
	must(os.MkdirAll(filepath.Dir(l.path(name)), 0o755), os.WriteFile(l.path(name), []byte(text), 0o644))
	return l.path(name)
}

func (l *lab) remarkf(format string, args ...any) {
	l.remarks = append(l.remarks, fmt.Sprintf(format, args...))
}

func now() time.Duration {
	var t unix.Timespec
	must(unix.ClockGettime(unix.CLOCK_MONOTONIC, &t))
	return time.Duration(t.Nano())
}

// await returns the latest of the next count stamps of a kind.
func (l *lab) await(kind string, count int) (latest time.Duration) {
	must(l.fifo.SetReadDeadline(time.Now().Add(time.Minute)))
	for count > 0 {
		var what string
		var at time.Duration
		line, err := l.stamps.ReadString('\n')
		_, scanErr := fmt.Sscan(line, &what, &at)
		must(err, scanErr)
		if what == kind {
			count, latest = count-1, max(latest, at)
		}
	}
	return latest
}

// forget drops the stamps of apps that have all ended.
func (l *lab) forget() {
	must(l.fifo.SetReadDeadline(time.Now().Add(time.Millisecond)))
	for {
		if _, err := l.stamps.ReadString('\n'); errors.Is(err, os.ErrDeadlineExceeded) {
			return
		}
	}
}
