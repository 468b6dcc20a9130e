package fetch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"sync"
	"syscall"

	"podinit/image"
)

// A Session fetches images for a person: it shows progress, and clears up if a signal comes.
type Session struct {
	// Terminal is where progress bars are drawn. It may be nil.
	Terminal *os.File
	// Note and Warn take a message without a prefix. While bars are drawn, messages go above them instead.
	Note, Warn func(message string)
}

// Fetch brings in the images that a pod lacks, all at once.
func (s Session) Fetch(store *image.Store, missing []image.Missing) error {
	return s.run(store, func(ctx context.Context, w worker) error {
		ctx, fail := context.WithCancelCause(ctx)
		defer fail(nil)
		var fetches sync.WaitGroup
		for _, m := range missing {
			fetches.Go(func() {
				if err := m.Settle(w.fetch(ctx, m)); err != nil {
					fail(err)
				}
			})
		}
		fetches.Wait()
		return context.Cause(ctx)
	})
}

// Pull downloads images, all at once. With an error, it returns those that it did store.
func (s Session) Pull(store *image.Store, references []string) ([]Added, error) {
	added := make([]Added, len(references))
	err := s.run(store, func(ctx context.Context, w worker) error {
		errs := make([]error, len(references))
		var pulls sync.WaitGroup
		for i, reference := range references {
			pulls.Go(func() {
				var held *image.Held
				held, errs[i] = w.pull(ctx, reference)
				if errs[i] == nil {
					added[i] = Added{ID: held.Image.ID, Names: []string{held.Image.Name}}
					image.Release(held.Lease)
				}
			})
		}
		pulls.Wait()
		return errors.Join(errs...)
	})
	return slices.DeleteFunc(added, func(a Added) bool { return a.ID == "" }), err
}

// Import stores the images of archives and layouts; the operand "-" is stdin. A name, if given,
// replaces that of the one image. With an error, it returns those that it did store.
func (s Session) Import(store *image.Store, operands []string, name string, stdin io.Reader) ([]Added, error) {
	added := []Added{}
	err := s.run(store, func(ctx context.Context, w worker) error {
		var errs []error
		// An ACI may stand before one that it depends on.
		for pending := operands; len(pending) > 0; {
			var early []string
			var unmet []error
			for _, operand := range pending {
				images, err := w.importOne(ctx, operand, name, stdin)
				added = append(added, images...)
				if errors.Is(err, ErrMissingDependency) && operand != "-" {
					early = append(early, operand)
					unmet = append(unmet, err)
				} else {
					errs = append(errs, err)
				}
			}
			if len(early) == len(pending) {
				return errors.Join(append(errs, unmet...)...)
			}
			pending = early
		}
		return errors.Join(errs...)
	})
	return added, err
}

// run gives work the chance to clear up after a signal. A second signal kills at once.
func (s Session) run(store *image.Store, work func(context.Context, worker) error) error {
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	signals := make(chan os.Signal, 1)
	watched := make(chan struct{})
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	go func() {
		defer close(watched)
		if number, caught := (<-signals).(syscall.Signal); caught {
			signal.Stop(signals)
			cancel(&image.InterruptedError{Signal: number})
		}
	}()

	display := newDisplay(s)
	w := worker{Fetcher: New(store, display.update), note: display.note}
	w.options.Warn = func(err error) { display.warn(err.Error()) }
	err := work(ctx, w)
	display.close()

	signal.Stop(signals)
	close(signals)
	<-watched
	if interrupted := context.Cause(ctx); interrupted != nil {
		return interrupted
	}
	return err
}

// A worker is a Fetcher that says what it begins, and names the image in its errors.
type worker struct {
	*Fetcher
	note func(message string)
}

func (w worker) fetch(ctx context.Context, m image.Missing) (*image.Held, error) {
	if m.Source != nil {
		return w.Load(ctx, *m.Source, m.Name)
	}
	return w.pull(ctx, m.Name)
}

func (w worker) pull(ctx context.Context, reference string) (*image.Held, error) {
	w.note("pulling " + reference)
	held, err := w.Pull(ctx, reference)
	if err != nil {
		return nil, fmt.Errorf("pull %s: %w", reference, err)
	}
	return held, nil
}

func (w worker) importOne(ctx context.Context, operand, name string, stdin io.Reader) ([]Added, error) {
	from, _ := image.ParseSource(operand)
	if from.Path == "-" {
		if file, isFile := stdin.(*os.File); isFile && isTerminal(file) {
			return nil, errors.New("import stdin: it is a terminal; pipe an archive in, or name a file")
		}
		operand = "stdin"
		from = image.Source{Stream: stdin, Tag: from.Tag}
	}
	added, err := w.Import(ctx, from, name)
	if err != nil {
		err = fmt.Errorf("import %s: %w", operand, err)
	}
	return added, err
}
