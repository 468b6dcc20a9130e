package steward

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"podinit/controller"
	"podinit/stage0/pods"
	"podinit/vm/delivery"
)

// bringUp starts what the appliance is to run: its packed manifests if they are new to its disk, and all that was
// running when it went down. A failure is left on the console, and the machine stays up to be mended.
func (s *steward) bringUp(ctx context.Context) {
	// The kernel's own half a minute would lose the logs that say the most after a power cut.
	_ = os.WriteFile("/proc/sys/vm/dirty_expire_centisecs", []byte("200"), 0)
	_ = os.WriteFile("/proc/sys/vm/dirty_writeback_centisecs", []byte("100"), 0)
	s.catchUp(ctx)
	if s.boot.isNew {
		// A pod that gave up has another chance at each boot, as a service has.
		for _, pod := range s.failedPods() {
			if s.boot.failed[pod.Name] {
				_ = s.command(ctx, "start", "pod/"+pod.Name).Run()
			}
		}
	}
	s.flush()
	s.reporter.Infof("the appliance is up")
}

// catchUp does what isBehind finds wanting.
func (s *steward) catchUp(ctx context.Context) {
	if s.state.Release != s.release {
		if err := s.applyRelease(ctx); err != nil {
			s.reporter.Error(fmt.Errorf("apply the packed manifests: %w", err))
		}
	}
	if s.hasInterrupted() {
		_ = s.command(ctx, "resume").Run()
	}
}

func (s *steward) isBehind() bool { return s.state.Release != s.release || s.hasInterrupted() }

func (s *steward) hasInterrupted() bool {
	workloads, _ := controller.List(s.root)
	all, _ := pods.List(s.root)
	return slices.ContainsFunc(workloads, (*controller.Workload).Interrupted) ||
		slices.ContainsFunc(all, (*pods.Pod).Interrupted)
}

// digestRelease sums up what the initramfs and the kernel's command line say to run.
func (s *steward) digestRelease() string {
	parts := [][]string{s.Manifests, s.flags}
	listing, _ := os.ReadFile(delivery.ListingFile)
	contents := []string{string(listing)}
	for _, name := range s.Manifests {
		if s.state.original != nil && strings.HasPrefix(name+"/", delivery.Dir+"/") {
			continue
		}
		// The listing does not cover this one.
		_ = filepath.WalkDir(name, func(file string, _ fs.DirEntry, err error) error {
			if err == nil && slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(file)) || file == name {
				text, _ := os.ReadFile(file)
				contents = append(contents, string(text))
			}
			return nil
		})
	}
	text, _ := json.Marshal(append(parts, contents))
	digest, _, _ := delivery.Digest(strings.NewReader(string(text)))
	return digest
}

func (s *steward) applyRelease(ctx context.Context) error {
	if s.state.original != nil {
		if err := s.installPacked(); err != nil {
			return err
		}
	}
	// A console has no use for the flags about output.
	words := append([]string{"apply"}, without(s.flags, "log-format", "quiet")...)
	if valuesOf(s.flags, "workload") == nil {
		words = append(words, "--prune")
	}
	if err := s.command(ctx, append(words, s.Manifests...)...).Run(); err != nil {
		return err
	}
	s.state.Release = s.release
	s.flush()
	return s.state.save()
}

// installPacked copies the initramfs's files to the disk.
func (s *steward) installPacked() error {
	st := s.state
	offer := &delivery.Offer{Listing: st.packed, Recursive: valuesOf(s.flags, "recursive") != nil}
	for _, name := range s.Manifests {
		operand, _ := filepath.Rel(delivery.Dir, name)
		offer.Operands = append(offer.Operands, delivery.Path(operand))
	}
	dir, err := os.OpenRoot(delivery.Dir)
	if err != nil {
		return err
	}
	defer func() { _ = dir.Close() }()
	plan := delivery.NewPlan(dir, st.Files, offer)
	warnOfKept(s.reporter, plan)
	open := func(name delivery.Path) (io.ReadCloser, error) { return st.original.Open(string(name)) }
	if err := plan.Install(dir, open); err != nil {
		return err
	}
	plan.Record(&st.Listing)
	for reference, listed := range st.packed.Images {
		setImage(st.Images, reference, listed)
	}
	s.flush()
	return st.save()
}

// failedPods lists the lone pods that have ended by themselves, and not with success.
func (s *steward) failedPods() []*pods.Pod {
	all, _ := pods.List(s.root)
	return slices.DeleteFunc(all, func(pod *pods.Pod) bool {
		if pod.Live || pod.Interrupted() {
			return true
		}
		if _, err := pod.LastSaved(); err != nil {
			return true
		}
		end, err := pod.Status()
		return err != nil || end.Status.StopRequested || end.Status.ExitCode == nil || *end.Status.ExitCode == 0
	})
}

// keepUp brings back a pod or a controller that has been killed, and tells the console of a pod that has failed.
// It returns when the context ends.
func (s *steward) keepUp(ctx context.Context) {
	const interval, longestDelay = 5 * time.Second, 10 * time.Minute
	told := map[string]string{}
	delay, next := interval, time.Now()
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(interval):
		}
		for _, pod := range s.failedPods() {
			if why, _ := pod.Why(); told[pod.Name] != why {
				told[pod.Name] = why
				_, _ = os.Stderr.WriteString(why)
			}
		}
		if time.Now().Before(next) || !s.mu.TryLock() {
			continue
		}
		if s.isBehind() {
			s.catchUp(ctx)
			delay, next = min(2*delay, longestDelay), time.Now().Add(delay)
		} else {
			delay = interval
		}
		s.mu.Unlock()
	}
}
