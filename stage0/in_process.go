package stage0

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"podinit/internal/link"
	"podinit/manifest"
	"podinit/oci/unisolated"
	"podinit/stage0/pods"
	"podinit/stage1"
)

// InProcess says how to run a pod without isolation, in this process.
type InProcess struct {
	// FallbackRoots are state roots to try, in order, when Options.Root is empty or cannot
	// be written. Each is private and lasts only as long as its pods. If there are
	// any, a pod that can use none still runs, but no other command can reach it.
	FallbackRoots []string
	// Extras is nil in the core.
	Extras *stage1.Extras
	// AnyName lets the pod take another name if its own is in use.
	AnyName bool
	// Console is what one app gets of podinit's stdio.
	Console link.Console
	// Begun, if set, is called once the pod's socket answers, with the root that was taken.
	// Options.Begun is not used.
	Begun func(root string)
	// Ready, if set, is called when a pod that has no directory, and so no socket, is first ready.
	Ready func()
}

// Run runs a pod that has passed manifest's WithoutIsolation, and returns its
// exit code. An error means that nothing was started.
func (h InProcess) Run(pod *manifest.Pod, opts Options) (code int, err error) {
	if err := unisolated.Check(pod); err != nil {
		return 0, err
	}
	files, output, err := openOutputs(opts)
	defer files.close()
	if err != nil {
		return 0, err
	}
	dir, spare, err := h.claim(pod, opts)
	if errors.Is(err, pods.ErrNameInUse) {
		return 0, err
	}
	if outputErr := checkOutputs(opts); outputErr != nil {
		withdraw(dir, spare)
		return 0, outputErr
	}
	files.empty()
	if err != nil && len(h.FallbackRoots) == 0 {
		return 0, err
	} else if err != nil && !h.Console.Mode.Direct() {
		opts.Warn(
			errors.New(
				"no directory can be written, so `podinit status` and the like will not find this pod; mount a tmpfs on /dev/shm or /tmp",
			),
		)
	}
	output.Console = h.Console
	config := &link.Config{Pod: pod, Output: output, Remove: opts.Remove || spare, MetadataKey: throwawayKey(pod)}
	here := stage1.InProcess{Extras: h.Extras}
	if dir == nil {
		here.Ready = h.Ready
		return here.Run(config)
	}
	dir.KeepPrevious()
	here.OwnNamespaceOnly = spare
	admitsRoot := spare && os.Geteuid() != 0
	if admitsRoot {
		admitRoot(dir.Path)
	}
	here.Begun = func() {
		if admitsRoot {
			admitRootToSocket(dir.Path)
		}
		if h.Begun != nil {
			h.Begun(dir.Root)
		}
	}
	config.Dir = dir.Path
	config.LogBytes, config.EventBytes = recordWithin(opts.Records, dir.Path, len(pod.Apps))
	if pod.Rules().MetadataService && !spare {
		config.MetadataKey, err = metadataKey(dir.Root)
	}
	if err == nil {
		code, err = here.Run(config)
	}
	keep := err == nil && !config.Remove
	if fault := dir.Clear(keep); fault != nil {
		opts.Warn(fmt.Errorf("%w; `podinit gc` will try again", fault))
	}
	dir.Release()
	if keep {
		pods.Prune(dir.Root, opts.Records)
	} else if spare {
		pods.RemoveIfEmpty(dir.Root)
	}
	return code, err
}

// withdraw gives up a directory, if there is one, in which no pod has started.
func withdraw(dir *pods.Dir, spare bool) {
	if dir == nil {
		return
	}
	_ = dir.Withdraw()
	dir.Release()
	if spare {
		pods.RemoveIfEmpty(dir.Root)
	}
}

func (h InProcess) claim(pod *manifest.Pod, opts Options) (dir *pods.Dir, spare bool, err error) {
	try := func(root string, remove bool) {
		if dir, err = pods.Claim(root, pod.Name); errors.Is(err, pods.ErrNameInUse) && h.AnyName {
			pod.Name += "-" + strconv.Itoa(os.Getpid())
			dir, err = pods.Claim(root, pod.Name)
		}
		if err != nil {
			return
		}
		if err = dir.Record(pods.State{StartTime: time.Now().Unix(), Remove: remove}); err != nil {
			withdraw(dir, spare)
			dir, err = nil, fmt.Errorf("write the pod's state: %w", err)
		}
	}
	settled := func() bool { return err == nil || errors.Is(err, pods.ErrNameInUse) && !h.AnyName }
	err = errors.New("no state root")
	if opts.Root != "" {
		try(opts.Root, opts.Remove)
	}
	for _, root := range h.FallbackRoots {
		if settled() {
			break
		}
		if err = makeFallbackRoot(root); err == nil {
			spare = true
			try(root, true)
		}
	}
	if errors.Is(err, pods.ErrNameInUse) && h.AnyName {
		// Its holder has the same pid, in another namespace.
		err = errors.New(err.Error())
	}
	return dir, spare, err
}

// recordWithin keeps a pod's logs and events to an eighth of the room in dir. Files
// in memory count against a container's limit, so by default they get less still.
func recordWithin(r pods.Limits, dir string, apps int) (logBytes, eventBytes int) {
	const inMemory, eventShare, mostEvents = 4 << 20, 8, 2 << 20
	var fs unix.Statfs_t
	if unix.Statfs(dir, &fs) != nil || fs.Blocks == 0 {
		return pods.LogBytes(r, apps), 0
	}
	room := int64(fs.Bavail) * fs.Bsize / 8
	if fs.Type == unix.TMPFS_MAGIC {
		room = min(room, cmp.Or(r.PodLogBytes, inMemory))
	}
	events := max(min(room/eventShare, mostEvents), 1)
	return min(pods.LogBytes(r, apps), int((room-events)/int64(apps))), int(events)
}
