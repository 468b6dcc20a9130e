package controller

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"time"

	"podinit/manifest"
	"podinit/stage0/internal/pods"
)

// Workload is a workload under a state root, as it was when it was found.
type Workload struct {
	Name string
	// Live is whether it has a controller.
	Live bool

	store
	// desired is nil if there is a fault.
	desired  *desired
	progress progress
	fault    error
}

// ErrUnattended means that the workload's controller was killed. Spawn starts another.
var ErrUnattended = errors.New("has lost its controller")

// List lists the workloads under root, by name.
func List(root string) (all []*Workload, err error) {
	entries, err := os.ReadDir(workloadsDir(root))
	if errors.Is(err, os.ErrPermission) {
		return nil, fmt.Errorf("%w; workloads belong to root, so use sudo", err)
	} else if err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, err
	}
	for _, entry := range entries {
		if w := Find(root, entry.Name()); w != nil {
			all = append(all, w)
		}
	}
	return all, nil
}

// Find gives nil if there is none of that name.
func Find(root, name string) *Workload {
	if !manifest.IsName(name) {
		return nil
	}
	return store{root, name}.find()
}

func (s store) find() *Workload {
	if _, err := os.Lstat(s.path(desiredFile)); err != nil {
		return nil
	}
	// In this order, a controller that ends meanwhile does not seem to have been killed.
	w := &Workload{Name: s.name, store: s, Live: s.attended()}
	if w.fault = s.checkOwner(); w.fault != nil {
		return w
	}
	w.fault = errors.Join(load(s.path(desiredFile), &w.desired), load(s.path(progressFile), &w.progress))
	if d := w.desired; w.fault == nil && d == nil {
		return nil
	} else if w.fault == nil && (d.Workload == nil || len(d.Revisions) == 0 || slices.Contains(d.Revisions, nil) || !w.progress.isSound()) {
		w.fault = fmt.Errorf("%s is damaged; `podinit rm --force %s` removes the workload", s.path(), s.name)
	}
	if w.fault != nil {
		w.desired = nil
	}
	return w
}

func (p *progress) isSound() bool {
	return (p.Final == nil || p.Final.ExitCode != nil) && !slices.ContainsFunc(p.Pods, func(pod storedPod) bool {
		return !manifest.IsName(pod.Name)
	})
}

// Fault is why the workload's directory cannot be read, or nil.
func (w *Workload) Fault() error { return w.fault }

// Ended reports whether it has, for good.
func (w *Workload) Ended() bool { return w.progress.Final != nil }

// Unattended reports whether it needs a new controller.
func (w *Workload) Unattended() bool { return !w.Live && !w.Ended() && w.fault == nil }

// isOver also holds once the pods of an attached workload have followed their killed launcher.
func (w *Workload) isOver() bool {
	return w.Ended() || w.Unattended() && w.desired.Settings.Attached &&
		!slices.ContainsFunc(w.LivePods(), func(name string) bool { return pods.Find(w.root, name).Live })
}

// Again looks anew, and gives nil if the workload is gone.
func (w *Workload) Again() *Workload { return w.find() }

// Dir changes whenever the workload's pods do.
func (w *Workload) Dir() string { return w.path() }

// EventsFile holds JSON lines.
func (w *Workload) EventsFile() string { return w.path(eventsFile) }

// Pods names the ended pods that it keeps, and then the live ones.
func (w *Workload) Pods() (names []string) {
	for _, r := range w.progress.Records {
		names = append(names, r.Name)
	}
	return append(names, w.LivePods()...)
}

// LivePods names those that had not ended when the controller last looked.
func (w *Workload) LivePods() (names []string) {
	for _, p := range w.progress.Pods {
		names = append(names, p.Name)
	}
	return names
}

// Manifest is as it was last applied or scaled. Like Settings and Hash, it needs a workload with no Fault.
func (w *Workload) Manifest() *manifest.Workload { return w.desired.Workload }

// Settings are those that it runs with.
func (w *Workload) Settings() Settings { return w.desired.Settings }

// Hash is that of the current revision.
func (w *Workload) Hash() string { return w.desired.current().Hash }

// AwaitController blocks until the workload has no controller.
func (w *Workload) AwaitController() { lifeByte.Await(w.path(lockFile)) }

// These bound the wait for a controller that is alive, but not yet or no longer listening.
const (
	dialPatience = 15 * time.Second
	dialInterval = 5 * time.Millisecond
)

// crowdedInterval spaces out the looks of a watcher for whom the controller has no room.
const crowdedInterval = time.Second

var (
	errEnded   = errors.New("has ended")
	errCrowded = errors.New("has too many watchers")
)

// absence says why no controller answers, or is nil if one yet may.
func (w *Workload) absence() error {
	switch now := w.find(); {
	case now == nil:
		return fmt.Errorf("workload %s %w, and has been removed", w.Name, errEnded)
	case now.fault != nil:
		return now.fault
	case now.Ended():
		*w = *now
		return fmt.Errorf("%s %w", w.desired.Workload, errEnded)
	case !now.Live:
		*w = *now
		return fmt.Errorf("%s %w", w.desired.Workload, ErrUnattended)
	default:
		return nil
	}
}

// ask passes each response to enough, until that is true. A zero deadline is none.
func (w *Workload) ask(r request, deadline time.Time, enough func(response) bool) error {
	r.Version = formatVersion
	for limit := time.Now().Add(dialPatience); time.Now().Before(limit); time.Sleep(dialInterval) {
		if err := w.absence(); err != nil {
			return err
		}
		var conn net.Conn
		if w.atSocket(func(address string) (err error) { conn, err = net.Dial("unix", address); return err }) != nil {
			continue
		}
		_ = conn.SetDeadline(deadline)
		broken, err := exchange(conn, r, enough)
		if _ = conn.Close(); !broken {
			return err
		} else if errors.Is(err, errCrowded) {
			time.Sleep(crowdedInterval)
		}
		// To undo twice is not to undo once.
		if limit = time.Now().Add(dialPatience); r.Verb == "undo" {
			return fmt.Errorf("the controller of %s did not answer; `podinit rollout history %[1]s` shows whether it did so", w.Name)
		}
	}
	return fmt.Errorf("the controller of %s does not answer", w.Name)
}

func exchange(conn net.Conn, r request, enough func(response) bool) (broken bool, err error) {
	_ = json.NewEncoder(conn).Encode(r)
	for lines := json.NewDecoder(conn); ; {
		var answer response
		switch err := lines.Decode(&answer); {
		case err != nil:
			return !errors.Is(err, os.ErrDeadlineExceeded), err
		case answer.Error != "":
			return false, errors.New(answer.Error)
		case enough(answer):
			return false, nil
		case answer.Crowded:
			return true, errCrowded
		}
	}
}

// Watch passes each state to enough, until that is true or the workload has ended, and
// returns the last. At the deadline, the error is os.ErrDeadlineExceeded.
func (w *Workload) Watch(deadline time.Time, enough func(*Report) bool) (last *Report, err error) {
	err = w.ask(request{Verb: "watch"}, deadline, func(answer response) bool {
		last = answer.Report
		return enough(last) || last.ExitCode != nil
	})
	if errors.Is(err, errEnded) && w.Ended() {
		enough(w.progress.Final)
		return w.progress.Final, nil
	}
	return last, err
}

// Report gives the present state. It is never nil, but with an error it says little.
func (w *Workload) Report() (*Report, error) {
	r, err := w.Watch(time.Now().Add(clientPatience+adoptionPatience), func(*Report) bool { return true })
	if err == nil {
		return r, nil
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = fmt.Errorf("the controller of %s does not answer", w.Name)
	}
	if r = (&Report{Object: Object{Kind: "Workload"}}); w.desired != nil {
		r = w.desired.report()
	}
	if r.Metadata.Name, r.Phase, r.Summary = w.Name, "Unknown", err.Error(); errors.Is(err, ErrUnattended) {
		r.Phase, r.Summary = "Unattended", "its controller was killed; `podinit status "+w.Name+"` starts another"
	}
	return r, err
}

func (w *Workload) change(r request) (outcome string, err error) {
	err = w.ask(r, time.Time{}, func(answer response) bool { outcome = answer.Outcome; return true })
	if errors.Is(err, errEnded) {
		err = fmt.Errorf("%w; `podinit run` starts it anew", err)
	}
	return outcome, err
}

// Apply changes a running workload, and says what became of it.
func (w *Workload) Apply(change *Change) (outcome string, err error) {
	if err := change.checkSize(); err != nil {
		return "", err
	}
	return w.change(request{Verb: "apply", UID: w.desired.UID, Change: change})
}

// Scale sets the replicas.
func (w *Workload) Scale(replicas int) (outcome string, err error) {
	return w.change(request{Verb: "scale", Number: replicas})
}

// Undo goes back to a revision, or for 0 to the one before.
func (w *Workload) Undo(revision int) (outcome string, err error) {
	return w.change(request{Verb: "undo", Number: revision})
}

// Stop returns once the workload has ended, and its name is free.
func (w *Workload) Stop() error { return w.stop(nil) }

// StopWithin is Stop with one grace period for the draining and the stop of all pods.
func (w *Workload) StopWithin(grace time.Duration) error { return w.stop(&grace) }

func (w *Workload) stop(grace *time.Duration) error {
	_, err := w.change(request{Verb: "stop", Grace: grace})
	if err == nil {
		_, err = w.Watch(time.Time{}, func(*Report) bool { return false })
	}
	if err != nil && !errors.Is(err, errEnded) {
		return err
	}
	w.AwaitController()
	return nil
}

// Remove removes a workload that has ended, with its pods' records.
func (w *Workload) Remove() error {
	if w.Ended() {
		w.AwaitController()
	}
	return w.removeIf(func(now *Workload) error {
		// It is this claim that makes it look attended.
		if now.Live = false; !now.isOver() && (now.fault == nil || len(now.progress.Pods) > 0) {
			return w.stillRunning()
		}
		return nil
	})
}

func (w *Workload) stillRunning() error {
	return fmt.Errorf("workload %s is running; stop it first, or use --force", w.Name)
}

func (w *Workload) removeIf(allowed func(now *Workload) error) error {
	claimed, err := w.claim()
	if errors.Is(err, ErrAttended) {
		return w.stillRunning()
	} else if err != nil {
		return err
	}
	defer func() { _ = claimed.Close() }()
	if now := w.find(); now != nil {
		if errors.Is(now.fault, errNewer) {
			return now.fault
		} else if err := allowed(now); err != nil {
			return err
		}
		now.removeRecords()
	}
	return w.remove()
}

func (w *Workload) removeRecords() {
	for _, name := range w.Pods() {
		if manifest.IsName(name) {
			removePod(w.root, name)
		}
	}
}

// Collect removes every workload that has ended, and what is left of one that was never made.
func Collect(root string) (removed []string, err error) {
	if pods.CheckOwner(root) != nil {
		// The collection of pods says so.
		return nil, nil
	}
	entries, _ := os.ReadDir(workloadsDir(root))
	for _, entry := range entries {
		s := store{root, entry.Name()}
		switch w := s.find(); {
		case !entry.IsDir() || s.attended():
		case w == nil:
			_ = (&Workload{Name: s.name, store: s}).Remove()
		case w.isOver():
			if fault := w.Remove(); fault != nil {
				err = errors.Join(err, fault)
			} else {
				removed = append(removed, w.Name)
			}
		}
	}
	return removed, err
}
