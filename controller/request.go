package controller

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"

	"podinit/image"
	"podinit/internal/systemd"
	"podinit/manifest"
	"podinit/manifest/loader"
	"podinit/manifest/loader/extras"
	"podinit/stage0"
	"podinit/stage0/config"
)

// A Request is what `run` or `apply` asks of a workload. The caller has called stage0.Host.Prepare.
type Request struct {
	Root stage0.Root
	// Sample is what Sources compiled to, with the options in Manifest. It has a Workload.
	// The sources are compiled again only if a running workload's settings change those options.
	Sample   *manifest.Pod
	Sources  []manifest.Source
	Manifest manifest.Options
	// Images finds the images. Its Root and Options are filled in here.
	Images image.Resolver

	// Each of these that is given replaces the setting of a running workload.
	Config  string
	Engine  string
	Publish []manifest.Port
	Network stage0.NetworkChoice
	// NetworkGiven is set by any --net, even `--net auto`.
	NetworkGiven bool

	// UID, if set, is given to a detached workload that the request creates.
	UID string

	// Warn reports an error that does not change the result.
	Warn func(error)

	// The rest are for Run. No workload can be Interactive or have a TTY.
	Interactive, TTY               bool
	Detach, Remove, Quiet          bool
	LogFormat                      string
	Result, Events, TerminationLog string
	Stdout                         io.Writer

	// Anew has Check and Preview take the request for one to Run, which passes over a namesake that has ended.
	Anew bool
	// images are those that UseImages has given the sample. With nil, Images is to find them.
	images map[string]*manifest.Image
}

// Run creates a workload, in place of one of its name that has ended. It returns when a detached
// workload has begun, or with the exit code of an attached one. If the name is in use, the error
// is ErrRunning, and the caller must leave the report files to their holder.
func Run(r Request) (code int, err error) {
	settings, err := r.runSettings()
	if err != nil {
		return 0, err
	}
	name := r.Sample.Workload().Identity().Key()
	running, err := r.findWithController()
	if err == nil && running != nil && !running.Ended() {
		err = errNameInUse(name)
	}
	if err == nil {
		code, err = r.create(settings)
	}
	if errors.Is(err, ErrRunning) {
		err = fmt.Errorf("%w; `podinit apply` changes it, and --name gives this one another name", err)
	}
	return code, err
}

// Two of the outcomes of Apply.
const (
	Created           = "created"
	UnchangedAndEnded = "unchanged: it has ended, and `podinit run` starts it anew"
)

// Apply creates a detached workload, or changes the one of its name, and says which it did.
func Apply(r Request) (outcome string, err error) {
	// Another command may make, end or replace the workload between a look at it and the change.
	const tries = 20
	for try := 1; ; try++ {
		outcome, err = r.createOrUpdate()
		lostRace := errors.Is(err, ErrRunning) || errors.Is(err, ErrReplaced)
		if !lostRace || try > tries {
			return outcome, err
		}
		// The last try has left its images and replicas in the sample.
		if err := r.compile(); err != nil {
			return "", err
		}
	}
}

// FreeName readies a name for a lone pod, by removing a workload of that name that is over.
// If the workload is not, the error is ErrRunning.
func FreeName(root, name string) error {
	switch namesake := Find(root, name); {
	case namesake == nil:
		return nil
	case namesake.Ended():
		return namesake.Remove()
	case namesake.Orphaned() && namesake.Remove() == nil:
		return nil
	default:
		return fmt.Errorf("%w; stop it, or give this pod another name with --name", errNameInUse(name))
	}
}

func (r *Request) createOrUpdate() (outcome string, err error) {
	running, err := r.findWithController()
	if err != nil {
		return "", err
	}
	if running != nil && running.Interrupted() {
		// A shutdown is no stop, so the workload keeps its history and settings.
		if _, err := running.Resume(); err != nil {
			return "", fmt.Errorf("resume %s: %w", running.desired.Workload, err)
		}
		if running, err = r.findWithController(); err != nil {
			return "", err
		}
	}
	// A Job that has run its course is not run again, so that apply can be repeated.
	if running == nil || running.wasStopped() || running.Ended() && r.Sample.Workload().Compose != nil {
		_, err = r.create(Settings{})
		return Created, err
	}
	return r.update(running)
}

// findWithController returns the workload that has the request's name, or nil. It has a controller, or has ended.
func (r *Request) findWithController() (*Workload, error) {
	key, err := Locate(r.Root.Path, r.Sample.Workload().Identity())
	if err != nil {
		return nil, err
	}
	w := Find(r.Root.Path, key)
	if w == nil {
		return nil, nil
	}
	w.Warn = r.Warn
	if err := w.ensureController(); err != nil {
		return nil, err
	}
	w = w.Again()
	if w == nil {
		return nil, nil
	}
	w.Warn = r.Warn
	return w, w.err
}

// create starts a workload's first controller: in a new process, or for an attached workload in this one.
func (r *Request) create(settings Settings) (code int, err error) {
	operator, err := r.readSettings(&settings)
	if err != nil {
		return 0, err
	}
	change, release, err := r.prepareChange(settings, &operator)
	if err != nil {
		return 0, err
	}
	defer release()
	root, err := filepath.Abs(r.Root.Path)
	if err != nil {
		return 0, err
	}
	key, err := Locate(root, change.Workload.Identity())
	if err != nil {
		return 0, err
	}
	dir := store{root, key}
	if !settings.Attached {
		return 0, dir.spawn(change, r.UID)
	}
	options := runOptions{Stdout: r.Stdout, Stderr: os.Stderr, LogFormat: r.LogFormat, Quiet: r.Quiet}
	if systemd.Listening() {
		options.Changed = whenStarted(change.Workload, systemd.Ready)
	}
	return runAttached([]attachedWorkload{{dir, change, options}}, release)
}

// update sends the request to the controller of a workload that exists.
func (r *Request) update(running *Workload) (outcome string, err error) {
	settings := running.desired.Settings
	operator, err := r.readSettings(&settings)
	if err != nil {
		return "", err
	}
	w := r.Sample.Workload()
	// What cannot change is checked before any pull, but for the template, which includes its images.
	if err := w.Update(running.Manifest(), true); err != nil {
		return "", err
	}
	change, release, err := r.prepareChange(settings, &operator)
	if err != nil {
		return "", err
	}
	defer release()
	switch {
	case !running.Ended():
		outcome, err = running.changeWithController(func() (string, error) { return running.apply(change) })
	case traitsOf(w).runsToCompletion && running.endedWithOther(w.Template):
		err = errTemplateFixed
	default:
		outcome = UnchangedAndEnded
	}
	if errors.Is(err, errTemplateFixed) {
		// This error has the template's place in the manifest.
		return "", w.Update(running.Manifest(), false)
	}
	return outcome, err
}

// compile replaces the sample with a new one. The caller has already shown the manifest's warnings.
func (r *Request) compile() (err error) {
	if len(r.Sources) == 0 || r.Sample.Workload().Compose != nil {
		// It has no sources, and to resolve its images again changes nothing.
		return nil
	}
	sample, _, err := loader.Load(r.Sources, r.Manifest, extras.Readers())
	if err != nil {
		return err
	}
	if r.Sample = sample; r.images != nil {
		return r.UseImages(r.images)
	}
	return nil
}

// prepareChange holds the sample to the operator's rules and finds its images, which stay leased
// until release is called.
func (r *Request) prepareChange(settings Settings, operator *config.Config) (_ *Change, release func(), err error) {
	// The controller asks again, with what the images have added.
	if _, err := stage0.Admit(r.Sample, operator, settings.Network, settings.Engine); err != nil {
		return nil, nil, err
	}
	w := r.Sample.Workload()
	change := &Change{Workload: w, Template: w.Template, Settings: settings}
	if r.images != nil {
		return change, func() {}, nil
	}
	images := r.Images
	images.Root, images.Options = r.Root.Path, operator.Images
	images.Options.Warn = r.Warn
	leases, err := images.Resolve(r.Sample)
	if err != nil {
		return nil, nil, err
	}
	w.Template.KeepImages(r.Sample)
	return change, sync.OnceFunc(func() { closeAll(leases) }), nil
}

func closeAll(files []*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}
