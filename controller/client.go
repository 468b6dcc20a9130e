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
	"podinit/stage0/pods"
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
	// killedController is set once Stop has killed one, which it does only once.
	killedController bool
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

// find reads again if a workload was made, removed or adopted while it read, since
// what it saw might then belong to no one moment.
func (s store) find() *Workload {
	const tries = 100
	var w *Workload
	for range tries {
		before, err := os.Lstat(s.path(desiredFile))
		if err != nil || s.isForeign() {
			return nil
		}
		w = s.read()
		after, err := os.Lstat(s.path(desiredFile))
		isSame := err == nil && os.SameFile(before, after) && before.ModTime().Equal(after.ModTime())
		if isSame && (w == nil || w.Live || !s.attended()) {
			break
		}
	}
	return w
}

func (s store) read() *Workload {
	// In this order, a controller that ends meanwhile does not seem to have been killed.
	w := &Workload{Name: s.name, store: s, Live: s.attended()}
	w.fault = s.checkOwner()
	if w.fault != nil {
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

// Manifest is as it was last applied or scaled. Like Settings and HasTemplate, it needs a workload with no Fault.
func (w *Workload) Manifest() *manifest.Workload { return w.desired.Workload }

// Settings are those that it runs with.
func (w *Workload) Settings() Settings { return w.desired.Settings }

// HasTemplate reports whether the current revision makes the same pods as the template.
func (w *Workload) HasTemplate(t *manifest.Template) bool {
	current := w.desired.current().Hash
	if hash, err := t.Hash(); err == nil && hash == current {
		return true
	}
	stored, _ := w.template(current)
	return stored != nil && t.SameAs(stored)
}

// template gives nil for a revision that has been dropped, and for any of a workload that has ended.
func (w *Workload) template(hash string) (*manifest.Template, error) {
	var stored storedTemplate
	err := load(w.path(templatesDir, hash), &stored)
	return stored.Template, err
}

// WasStopped reports whether the workload has ended because it was told to.
func (w *Workload) WasStopped() bool { return w.Ended() && w.progress.Final.Stopped }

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
	errRunning = errors.New("is running; stop it first, or use --force")
)

// ErrRemoved means that another command has removed the workload since it was found.
var ErrRemoved = fmt.Errorf("%w, and has been removed", errEnded)

// ErrReplaced means that the workload which a change was made for has ended, or given its name to another.
var ErrReplaced = errors.New("the workload was replaced meanwhile; apply again")

// absence says why no controller answers, or is nil if one yet may.
func (w *Workload) absence() error {
	switch now := w.find(); {
	case now == nil:
		return fmt.Errorf("workload %s %w", w.Name, ErrRemoved)
	case now.fault != nil:
		return now.fault
	case now.Ended():
		w.Live, w.desired, w.progress = now.Live, now.desired, now.progress
		return fmt.Errorf("%s %w", w.desired.Workload, errEnded)
	case !now.Live:
		w.Live, w.desired, w.progress = now.Live, now.desired, now.progress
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
		if !deadline.IsZero() && time.Now().After(deadline) {
			return os.ErrDeadlineExceeded
		}
		var conn net.Conn
		if w.atSocket(func(address string) (err error) { conn, err = net.Dial("unix", address); return err }) != nil {
			continue
		}
		_ = conn.SetDeadline(deadline)
		broken, err := exchange(conn, r, enough)
		_ = conn.Close()
		if !broken {
			return err
		} else if errors.Is(err, errCrowded) {
			time.Sleep(crowdedInterval)
		}
		// To undo twice is not to undo once.
		limit = time.Now().Add(dialPatience)
		if r.Verb == "undo" {
			return fmt.Errorf(
				"the controller of %s did not answer; `podinit rollout history %[1]s` shows whether it did so",
				w.Name,
			)
		}
	}
	return w.errSilent()
}

func exchange(conn net.Conn, r request, enough func(response) bool) (broken bool, err error) {
	_ = json.NewEncoder(conn).Encode(r)
	for lines := json.NewDecoder(conn); ; {
		var answer response
		switch err := lines.Decode(&answer); {
		case err != nil:
			return !errors.Is(err, os.ErrDeadlineExceeded), err
		case answer.Replaced:
			return false, ErrReplaced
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
	r, err := w.ReportWithin(ReportTimeout)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = w.errSilent()
	}
	return r, err
}

// ReportTimeout is how long Report waits. A new controller answers only when it has adopted its pods.
const ReportTimeout = clientPatience + adoptionPatience

// ReportWithin is Report with a timeout, at which the error is os.ErrDeadlineExceeded.
func (w *Workload) ReportWithin(timeout time.Duration) (*Report, error) {
	r, err := w.Watch(time.Now().Add(timeout), func(*Report) bool { return true })
	if err == nil {
		return r, nil
	}
	r = (&Report{Object: Object{Kind: "Workload"}})
	if w.desired != nil {
		r = w.desired.report()
	}
	r.Metadata.Name, r.Phase, r.Summary = w.Name, "Unknown", err.Error()
	if errors.Is(err, ErrUnattended) {
		r.Phase, r.Summary = "Unattended", "its controller was killed; `podinit status "+w.Name+"` starts another"
	} else if errors.Is(err, os.ErrDeadlineExceeded) {
		r.Summary = w.errSilent().Error()
	}
	return r, err
}

// changeTimeout bounds the wait for a controller to make a change.
const changeTimeout = 20 * time.Second

func (w *Workload) change(r request) (outcome string, err error) {
	r.Expires = time.Now().Add(changeTimeout)
	err = w.ask(r, r.Expires, func(answer response) bool {
		outcome = answer.Outcome
		return true
	})
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		err = w.errSilent()
	case errors.Is(err, errEnded) && r.Verb == "apply":
		err = ErrReplaced
	case errors.Is(err, errEnded):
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

// Remove removes a workload that has ended, with its pods' records.
func (w *Workload) Remove() error {
	return w.removeIf(func(now *Workload) error {
		if !now.isOver() && (now.fault == nil || len(now.progress.Pods) > 0) {
			return w.stillRunning()
		}
		return nil
	})
}

func (w *Workload) stillRunning() error {
	return fmt.Errorf("workload %s %w", w.Name, errRunning)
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
		case !manifest.IsName(s.name) || s.isForeign() || s.attended():
		case w == nil:
			_ = (&Workload{Name: s.name, store: s}).Remove()
		case w.isOver():
			// A new workload may have taken the name since.
			if removeErr := w.Remove(); removeErr == nil {
				removed = append(removed, w.Name)
			} else if !errors.Is(removeErr, errRunning) {
				err = errors.Join(err, removeErr)
			}
		}
	}
	return removed, err
}
