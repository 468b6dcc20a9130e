package steward

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"podinit/application"
	"podinit/internal/remove"
	"podinit/internal/report"
	"podinit/manifest"
	"podinit/vm/delivery"
	"podinit/vm/remote"
)

// A receipt is the machine's side of one `podinit --host apply`.
type receipt struct {
	*steward
	ctx   context.Context
	call  *remote.Call
	from  *bufio.Reader
	offer delivery.Offer
	// incoming holds the files that have come, by their digests.
	incoming string
	plan     *delivery.Plan
}

// receive changes nothing until all has come, and the manifests have been found sound.
func (s *steward) receive(ctx context.Context, call *remote.Call) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := &receipt{steward: s, ctx: ctx, call: call, from: bufio.NewReader(call.Stdin)}
	r.incoming = filepath.Join(s.state.dir, "incoming")
	if err := errors.Join(remove.Tree(r.incoming), os.Mkdir(r.incoming, 0o700)); err != nil {
		return err
	}
	defer func() { _ = remove.Tree(r.incoming) }()
	if err := os.MkdirAll(delivery.Dir, 0o755); err != nil {
		return err
	}
	if err := r.converse(); err != nil {
		return err
	}
	words, err := r.commandLine()
	if err != nil {
		return err
	}
	if err := r.rehearse(words); err != nil || r.offer.DryRun {
		return err
	}
	if err := r.install(); err != nil {
		return err
	}
	return s.commandFor(ctx, call, words...).Run()
}

func (r *receipt) converse() error {
	inventory := delivery.Inventory{
		Architecture: runtime.GOARCH,
		Folders:      r.state.Folders,
		Images:       r.usableImages(),
		Objects:      map[string][]manifest.Object{},
	}
	for _, namespace := range application.Namespaces(r.root) {
		inventory.Objects[namespace] = application.AppliedObjects(r.root, namespace, nil)
	}
	answers := json.NewEncoder(r.call.Stdout)
	if err := answers.Encode(inventory); err != nil {
		return err
	}
	if err := delivery.ReadLine(r.from, &r.offer); err != nil {
		return err
	}
	dir, err := os.OpenRoot(delivery.Dir)
	if err != nil {
		return err
	}
	defer func() { _ = dir.Close() }()
	r.plan = delivery.NewPlan(dir, r.state.Files, &r.offer)
	warnOfKept(report.New(r.call.Stderr, report.Options{}), r.plan)
	wants := delivery.Wants{Files: r.plan.Wanted(), Images: r.findImages(inventory.Images)}
	if err := answers.Encode(wants); err != nil {
		return err
	}
	for _, name := range wants.Files {
		if err := r.receiveFile(name); err != nil {
			return fmt.Errorf("receive %s: %w", name, err)
		}
	}
	for _, reference := range wants.Images {
		if err := r.receiveImage(reference); err != nil {
			return fmt.Errorf("receive the image %s: %w", reference, err)
		}
	}
	return nil
}

func warnOfKept(reporter *report.Reporter, plan *delivery.Plan) {
	for _, tree := range plan.Kept {
		reporter.Warnf("%s is kept as it is, since it has been changed in the machine; `cp` writes to an app's files",
			filepath.Join(delivery.Dir, string(tree)))
	}
}

// findImages gives a source to each image of the offer that the machine has, and returns the others.
func (r *receipt) findImages(usable map[string]delivery.Image) (lacked []string) {
	known := slices.Concat(slices.Collect(maps.Values(r.state.packed.Images)), slices.Collect(maps.Values(usable)))
	for _, reference := range slices.Sorted(maps.Keys(r.offer.Images)) {
		offered := r.offer.Images[reference]
		if i := slices.IndexFunc(known, func(own delivery.Image) bool { return own.ID == offered.ID }); i >= 0 {
			r.offer.Images[reference] = known[i]
		} else if offered.Source == "" {
			lacked = append(lacked, reference)
		}
	}
	return lacked
}

func (r *receipt) stagedFile(name delivery.Path) string {
	return filepath.Join(r.incoming, filepath.Base(r.offer.Files[name].Digest))
}

func (r *receipt) receiveFile(name delivery.Path) error {
	file, err := os.Create(r.stagedFile(name))
	if err != nil {
		return err
	}
	listed := r.offer.Files[name]
	digest, _, err := delivery.Digest(io.TeeReader(io.LimitReader(r.from, listed.Size), file))
	if err == nil && digest != listed.Digest {
		err = errors.New("it changed on the host while it was sent")
	}
	return errors.Join(err, file.Close())
}

func (r *receipt) receiveImage(reference string) error {
	var size int64
	if err := delivery.ReadLine(r.from, &size); err != nil {
		return err
	}
	var id, complaint bytes.Buffer
	cmd := r.commandFor(r.ctx, r.call, "image", "import", "--quiet", "-")
	cmd.Stdin, cmd.Stdout, cmd.Stderr = io.LimitReader(r.from, size), &id, &complaint
	if cmd.Run() != nil {
		return errors.New(strings.TrimPrefix(strings.TrimSpace(complaint.String()), "podinit: "))
	}
	listed := r.offer.Images[reference]
	listed.Source = strings.TrimSpace(id.String())
	r.offer.Images[reference] = listed
	// An import stops at the end of the archive's last file.
	_, err := io.Copy(io.Discard, cmd.Stdin)
	return err
}

// commandLine returns the words of the `apply`. It has those of the machine's flags that hold for all that it runs.
func (r *receipt) commandLine() ([]string, error) {
	words := []string{"apply"}
	inherited := "config engine net env env-file profile lenient exit-policy max-restarts max-backoff grace"
	for name := range strings.FieldsSeq(inherited) {
		for _, value := range valuesOf(r.flags, name) {
			isReplaced := func(v manifest.EnvVar) bool { return name == "env" && strings.HasPrefix(value, v.Name+"=") }
			if !slices.ContainsFunc(r.offer.Secrets, isReplaced) {
				words = append(words, "--"+name+"="+value)
			}
		}
	}
	words = append(words, r.offer.Flags...)
	mapped := map[string]delivery.Image{}
	for reference, listed := range r.offer.Images {
		setImage(mapped, reference, listed)
	}
	for reference, listed := range mapped {
		words = append(words, "--image="+reference+"="+listed.Source)
	}
	if len(r.offer.Secrets) > 0 {
		file := filepath.Join(r.incoming, "variables.env")
		if err := os.WriteFile(file, []byte(delivery.EnvFile(r.offer.Secrets)), 0o600); err != nil {
			return nil, err
		}
		words = append(words, "--env-file="+file)
	}
	for _, operand := range r.offer.Operands {
		words = append(words, filepath.Join(delivery.Dir, string(operand)))
	}
	return words, nil
}

// installFiles changes delivery.Dir, as the calling thread sees that.
func (r *receipt) installFiles() error {
	dir, err := os.OpenRoot(delivery.Dir)
	if err != nil {
		return err
	}
	defer func() { _ = dir.Close() }()
	return r.plan.Install(dir, func(name delivery.Path) (io.ReadCloser, error) { return os.Open(r.stagedFile(name)) })
}

var errNoOverlay = errors.New("a dry run in a machine needs the module overlay")

// rehearse makes a dry run over a private copy of the files. It shows the output only if it fails, or is all that
// the host has asked for.
func (r *receipt) rehearse(words []string) error {
	var stderr bytes.Buffer
	cmd := r.commandFor(r.ctx, r.call, append(slices.Clone(words), "--dry-run")...)
	if !r.offer.DryRun {
		cmd.Stdout, cmd.Stderr = nil, &stderr
	}
	ended := make(chan error)
	go func() {
		// The thread ends with the goroutine, and its mounts with it.
		runtime.LockOSThread()
		err := r.overlayFiles()
		if err == nil {
			err = r.installFiles()
		}
		if err == nil {
			err = cmd.Run()
		}
		ended <- err
	}()
	err := <-ended
	if errors.Is(err, errNoOverlay) && !r.offer.DryRun {
		return nil
	} else if err != nil {
		_, _ = stderr.WriteTo(r.call.Stderr)
	}
	return err
}

// overlayFiles gives the calling thread mounts of its own, in which changes to delivery.Dir go elsewhere.
func (r *receipt) overlayFiles() error {
	upper, work := filepath.Join(r.incoming, "upper"), filepath.Join(r.incoming, "work")
	if err := errors.Join(os.Mkdir(upper, 0o755), os.Mkdir(work, 0o700), unix.Unshare(unix.CLONE_NEWNS)); err != nil {
		return err
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return err
	}
	options := "lowerdir=" + delivery.Dir + ",upperdir=" + upper + ",workdir=" + work
	if err := unix.Mount("overlay", delivery.Dir, "overlay", 0, options); err != nil {
		return fmt.Errorf("%w: %w", errNoOverlay, err)
	}
	return nil
}

// install makes the files and the images the machine's.
func (r *receipt) install() error {
	if err := r.installFiles(); err != nil {
		return err
	}
	r.plan.Record(&r.state.Listing)
	for reference, listed := range r.offer.Images {
		setImage(r.state.Images, reference, listed)
	}
	// The host has taken over from a release that may have failed.
	r.state.Release = r.release
	r.flush()
	return r.state.save()
}
