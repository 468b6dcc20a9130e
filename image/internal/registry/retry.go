package registry

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"
)

// An attempt calls alive whenever the server sends something.
type attempt func(ctx context.Context, e *endpoint, alive func()) (advanced bool, err error)

// fetch returns the index of the first endpoint at which try succeeds.
func (r *Repository) fetch(ctx context.Context, try attempt) (int, error) {
	var errs []error
	for i, e := range r.endpoints {
		limit := attempts
		if i < len(r.endpoints)-1 {
			limit = mirrorAttempts
		}
		err := r.persist(ctx, e, limit, try)
		switch local, isLocal := errors.AsType[localError](err); {
		case err == nil:
			for _, failure := range errs {
				r.warn(failure)
			}
			return i, nil
		case ctx.Err() != nil:
			return 0, context.Cause(ctx)
		case isLocal:
			return 0, local.error
		}
		errs = append(errs, e.explain(err))
	}
	err := errs[0]
	for _, failure := range errs[1:] {
		err = fmt.Errorf("%w; then %w", err, failure)
	}
	return 0, err
}

// persist tries one endpoint until it has failed limit times in a row without advancing.
func (r *Repository) persist(ctx context.Context, e *endpoint, limit int, try attempt) error {
	warnOnce := func(text string) {
		if _, repeated := r.warned.LoadOrStore(text, true); !repeated {
			r.warn(e.explain(errors.New(text)))
		}
	}
	if err := e.prepare(ctx, r.timeout, warnOnce); err != nil {
		return err
	}
	for failures := 1; ; failures++ {
		advanced, err := r.watch(ctx, e, try)
		if advanced {
			failures = 1
		}
		answeredBefore := e.client.Load() != nil
		if err == nil || ctx.Err() != nil || failures == limit || !isTransient(err, answeredBefore) {
			return err
		}
		r.warn(fmt.Errorf("%w; trying again", e.explain(err)))
		delay := r.firstDelay << (failures - 1)
		delay += rand.N(delay / 4)
		if busy, ok := errors.AsType[*busyError](err); ok {
			delay = max(delay, busy.delay)
		}
		select {
		case <-time.After(delay):
		case <-ctx.Done():
			return err
		}
		if errors.Is(err, errStalled) {
			// Whatever lost one connection may have lost the idle ones too.
			e.closeIdleConnections()
		}
	}
}

// watch ends an attempt whose server has gone silent.
func (r *Repository) watch(ctx context.Context, e *endpoint, try attempt) (advanced bool, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	timer := time.AfterFunc(r.timeout, func() { cancel(errStalled) })
	defer timer.Stop()
	advanced, err = try(ctx, e, func() { timer.Reset(r.timeout) })
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return advanced, err
}
