package stage1

import (
	"context"
	"errors"
	"slices"
	"time"

	"podinit/manifest"
	"podinit/oci"
	"podinit/policy"
	"podinit/stage1/internal/netprobe"
)

// goHandler runs a probe or a hook in the background. Its answer is dropped if a Clean has cancelled it.
func (r *run) goHandler(handle func(ctx context.Context) policy.Event) {
	ctx := r.ctx
	r.handlers.Go(func() {
		if answer := handle(ctx); ctx.Err() == nil {
			r.events <- answer
		}
	})
}

func (a *app) prober() netprobe.Prober {
	return netprobe.Prober{
		PodAddresses: a.pod.Network.Current().PodIPs,
		NamesPod:     a.pod.Rules().ProbesNamePod,
		TLS:          a.extras.ExchangeTLS,
		InNetwork:    a.extras.inNetwork,
	}
}

// probe runs one probe within its timeout, and answers with ProbeDone.
func (r *run) probe(kind manifest.ProbeKind) {
	probe := r.spec.Probe(kind)
	r.goHandler(func(ctx context.Context) policy.Event {
		timeout := probe.TimeoutSeconds.Duration()
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		done := policy.ProbeDone{Run: r.id, Kind: kind}
		err := r.runProbe(ctx, probe)
		if err == nil {
			return done
		}
		done.Outcome = policy.Fail
		done.Message = err.Error()
		done.AppExiting = r.process.Exiting()
		_, ran := errors.AsType[*exitError](err)
		switch {
		case ctx.Err() != nil:
			done.Message = "timed out after " + timeout.String()
		case probe.Exec != nil && !ran, errors.Is(err, netprobe.ErrNoHelper):
			done.Outcome = policy.Unknown
		}
		return done
	})
}

func (r *run) runProbe(ctx context.Context, probe *manifest.Probe) error {
	switch {
	case probe.Exec != nil:
		return r.exec(ctx, r.settings().Expand(probe.Exec.Command), killLeftovers)
	case probe.HTTPGet != nil:
		return r.prober().HTTP(ctx, probe.HTTPGet)
	case probe.TCPSocket != nil:
		return r.prober().TCP(ctx, probe.TCPSocket)
	default:
		return r.extras.CheckGRPC(ctx, r.prober(), probe.GRPC)
	}
}

// hook runs one hook, and answers with HookDone.
func (r *run) hook(kind manifest.HookKind) {
	hook := r.spec.Hook(kind)
	appIsDown := kind == manifest.PreStart || kind == manifest.PostStop
	r.goHandler(func(ctx context.Context) policy.Event {
		done := policy.HookDone{Run: r.id, Kind: kind}
		if kind == manifest.PreStart {
			_ = r.loadVariables(true)
		}
		err := r.runHook(ctx, hook, appIsDown)
		if err == nil {
			return done
		}
		done.Code = 1
		done.Message = err.Error()
		done.AppExiting = !appIsDown && r.process.Exiting()
		if exit, ran := errors.AsType[*exitError](err); ran {
			done.Code = exit.code
		} else if hook.Exec != nil {
			done.Code = exitCodeOf(err)
		}
		return done
	})
}

func (r *run) runHook(ctx context.Context, hook *manifest.Hook, appIsDown bool) error {
	switch {
	case hook.Sleep != nil:
		select {
		case <-time.After(hook.Sleep.Seconds.Duration()):
		case <-ctx.Done():
		}
		return nil
	case hook.HTTPGet != nil:
		get := *hook.HTTPGet
		if appIsDown {
			get.HTTPHeaders = slices.Concat(get.HTTPHeaders, r.exitHeaders)
		}
		return r.prober().HTTPHook(ctx, &get)
	case appIsDown:
		return r.runExclusive(ctx, oci.Command{Argv: r.settings().Expand(hook.Exec.Command)})
	default:
		return r.exec(ctx, r.settings().Expand(hook.Exec.Command), keepLeftovers)
	}
}
