package stage1

import (
	"context"
	"errors"
	"strconv"
	"time"

	"podinit/manifest"
	"podinit/oci"
	"podinit/policy"
	"podinit/reaper"
	"podinit/stage1/internal/netprobe"
)

// help runs a probe or hook. Its answer is dropped if a Clean has cancelled it.
func (r *run) help(work func(ctx context.Context) policy.Event) {
	ctx := r.ctx
	up := r.up
	r.helpers.Go(func() {
		answer := work(ctx)
		// An app's exit fails whatever was in flight, and may be reaped after it.
		if up && isFailure(answer) && r.process.Exiting() {
			select {
			case <-ctx.Done():
			case <-time.After(exitPatience):
			}
		}
		if ctx.Err() == nil {
			r.events <- answer
		}
	})
}

// exitPatience is for a process whose first thread has ended, but that lives on.
const exitPatience = time.Second

func isFailure(answer policy.Event) bool {
	probe, _ := answer.(policy.ProbeDone)
	hook, _ := answer.(policy.HookDone)
	return probe.Outcome != policy.Pass || hook.Code != 0
}

func (a *app) prober() netprobe.Prober {
	return netprobe.Prober{PodAddresses: a.pod.Network.Current().PodIPs, TLS: a.extras.ExchangeTLS}
}

func (r *run) probe(kind manifest.ProbeKind) {
	probe := r.spec.Probe(kind)
	r.help(func(ctx context.Context) policy.Event {
		ctx, cancel := context.WithTimeout(ctx, probe.TimeoutSeconds.Duration())
		defer cancel()
		var err error
		switch {
		case probe.Exec != nil:
			err = r.exec(ctx, r.spec.Expand(probe.Exec.Command), killLeftovers)
		case probe.HTTPGet != nil:
			err = r.prober().HTTP(ctx, probe.HTTPGet)
		case probe.TCPSocket != nil:
			err = r.prober().TCP(ctx, probe.TCPSocket)
		default:
			err = r.extras.CheckGRPC(ctx, r.prober(), probe.GRPC)
		}
		done := policy.ProbeDone{Run: r.id, Kind: kind}
		if err == nil {
			return done
		}
		done.Outcome, done.Message = policy.Fail, err.Error()
		if _, ran := errors.AsType[*exitError](err); ctx.Err() != nil {
			done.Message = "timed out after " + probe.TimeoutSeconds.Duration().String()
		} else if probe.Exec != nil && !ran || errors.Is(err, netprobe.ErrNoHelper) {
			done.Outcome = policy.Unknown
		}
		return done
	})
}

func (r *run) hook(kind manifest.HookKind) {
	hook := r.spec.Hook(kind)
	r.help(func(ctx context.Context) policy.Event {
		var err error
		code := 1
		switch {
		case hook.Sleep != nil:
			select {
			case <-time.After(hook.Sleep.Seconds.Duration()):
			case <-ctx.Done():
			}
		case hook.HTTPGet != nil:
			err = r.prober().HTTPHook(ctx, hook.HTTPGet)
		case kind == manifest.PreStart || kind == manifest.PostStop:
			err = r.runAlone(ctx, r.spec.Expand(hook.Exec.Command))
		default:
			err = r.exec(ctx, r.spec.Expand(hook.Exec.Command), keepLeftovers)
		}
		if err == nil {
			return policy.HookDone{Run: r.id, Kind: kind}
		}
		if exit, ran := errors.AsType[*exitError](err); ran {
			code = exit.code
		} else if hook.Exec != nil {
			code = exitCodeOf(err)
		}
		return policy.HookDone{Run: r.id, Kind: kind, Code: code, Message: err.Error()}
	})
}

// An exitError is a command that ran and failed.
type exitError struct {
	code   int
	output string
}

func (e *exitError) Error() string {
	if e.output == "" {
		return "exit " + strconv.Itoa(e.code)
	}
	return "exit " + strconv.Itoa(e.code) + ": " + e.output
}

// killOnCancel ties a process and its descendants to ctx, until release.
func killOnCancel(ctx context.Context) (adopted func(*reaper.Process), release func()) {
	stop := func() bool { return false }
	return func(p *reaper.Process) { stop = context.AfterFunc(ctx, p.KillTree) }, func() { stop() }
}

// runAlone runs a hook while the app is down. Its output is the app's.
func (r *run) runAlone(ctx context.Context, argv []string) error {
	defer r.box.Drain(0)
	adopted, release := killOnCancel(ctx)
	defer release()
	process, err := r.launch(asAlone, oci.Command{Argv: argv}, adopted)
	if err != nil {
		return err
	}
	if code := process.Wait().Code; code != 0 {
		return &exitError{code: code}
	}
	return nil
}
