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
func (p InProcess) Run(pod *manifest.Pod, opts Options) (code int, err error) {
	if err := unisolated.Check(pod); err != nil {
		return 0, err
	}
	files, output, err := openOutputs(opts)
	defer files.close()
	if err != nil {
		return 0, err
	}
	dir, fallback, err := p.claim(pod, opts)
	if p.isNameInUse(err) {
		// The output files may be those of the pod that has the name.
		return 0, err
	}
	if outputErr := checkOutputs(opts); outputErr != nil {
		withdraw(dir, fallback)
		return 0, outputErr
	}
	files.empty()
	output.Console = p.Console
	config := &link.Config{Pod: pod, Output: output, Remove: opts.Remove || fallback, MetadataKey: throwawayKey(pod)}
	if dir != nil {
		return p.runIn(dir, fallback, config, opts)
	}
	if len(p.FallbackRoots) == 0 {
		return 0, err
	}
	if !p.Console.Mode.Direct() {
		opts.Warn(errors.New("no directory can be written, so `podinit status` and the like will not find this pod; " +
			"mount a tmpfs on /dev/shm or /tmp"))
	}
	return stage1.InProcess{Extras: p.Extras, Ready: p.Ready}.Run(config)
}

// runIn runs a pod that has a directory, and then clears that up. fallback says that it is under a fallback root.
func (p InProcess) runIn(dir *pods.Dir, fallback bool, config *link.Config, opts Options) (code int, err error) {
	dir.KeepPrevious()
	admitsRoot := fallback && os.Geteuid() != 0
	if admitsRoot {
		admitRoot(dir.Path)
	}
	begun := func() {
		if admitsRoot {
			admitRootToSocket(dir.Path)
		}
		if p.Begun != nil {
			p.Begun(dir.Root)
		}
	}
	config.Dir = dir.Path
	config.LogBytes, config.EventBytes = recordWithin(opts.Records, dir.Path, len(config.Pod.Apps))
	if config.Pod.Rules().MetadataService && !fallback {
		config.MetadataKey, err = metadataKey(dir.Root)
	}
	if err == nil {
		code, err = stage1.InProcess{Extras: p.Extras, Begun: begun, OwnNamespaceOnly: fallback}.Run(config)
	}

	keep := err == nil && !config.Remove
	if clearErr := dir.Clear(keep); clearErr != nil {
		opts.Warn(fmt.Errorf("%w; `podinit gc` will try again", clearErr))
	}
	dir.Release()
	if keep {
		pods.Prune(dir.Root, opts.Records)
	} else if fallback {
		pods.RemoveIfEmpty(dir.Root)
	}
	return code, err
}

// withdraw gives up a directory, if there is one, in which no pod has started.
func withdraw(dir *pods.Dir, fallback bool) {
	if dir == nil {
		return
	}
	_ = dir.Withdraw()
	dir.Release()
	if fallback {
		pods.RemoveIfEmpty(dir.Root)
	}
}

// isNameInUse reports whether another pod's name keeps this one from running. With AnyName it
// does not: the second name is in use only if its holder has the same pid in another
// namespace, and that root is then passed over like one that cannot be written.
func (p InProcess) isNameInUse(err error) bool {
	return errors.Is(err, pods.ErrNameInUse) && !p.AnyName
}

// claim takes a directory for the pod under the first root that can give one.
func (p InProcess) claim(pod *manifest.Pod, opts Options) (dir *pods.Dir, fallback bool, err error) {
	err = errors.New("no state root")
	if opts.Root != "" {
		dir, err = p.claimUnder(opts.Root, false, pod, opts)
	}
	for _, root := range p.FallbackRoots {
		if err == nil || p.isNameInUse(err) {
			break
		}
		err = makeFallbackRoot(root)
		if err == nil {
			fallback = true
			dir, err = p.claimUnder(root, true, pod, opts)
		}
	}
	return dir, fallback, err
}

// claimUnder takes the pod's directory under one root, and marks the pod as alive. With AnyName it may rename the pod.
func (p InProcess) claimUnder(root string, fallback bool, pod *manifest.Pod, opts Options) (*pods.Dir, error) {
	dir, err := pods.Claim(root, pod.Identity().Key())
	if errors.Is(err, pods.ErrNameInUse) && p.AnyName {
		pod.Name += "-" + strconv.Itoa(os.Getpid())
		dir, err = pods.Claim(root, pod.Identity().Key())
	}
	if err != nil {
		return nil, err
	}
	state := pods.State{
		Namespace: pod.Identity().Namespace,
		StartTime: time.Now().Unix(),
		Remove:    opts.Remove || fallback,
	}
	if err := dir.Record(state); err != nil {
		withdraw(dir, fallback)
		return nil, fmt.Errorf("write the pod's state: %w", err)
	}
	return dir, nil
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
