package policy

// ExecAsked asks to run a command of `podinit exec` in an app, by its number.
// The answer is AllowExec if the app can take one now, and otherwise nothing.
type ExecAsked struct{ App int }

// AllowExec lets the command run. ExecEnded must follow.
type AllowExec struct {
	Run Run
	// Exclusive says that the run has ended, and that the command has its files to itself.
	Exclusive bool
}

// ExecEnded says that an allowed command has ended, or could not be started.
type ExecEnded AllowExec

func (ExecAsked) event()  {}
func (ExecEnded) event()  {}
func (AllowExec) action() {}

// admitExec allows any number of commands beside a running app. In a held pod, it allows one
// at a time over the files of an app that ran.
func (a *app) admitExec() {
	exclusive := a.pod.mode == held && a.id.Attempt > 0 && !a.inspected
	if a.phase != running && !exclusive {
		return
	}
	a.inspected = exclusive
	a.pod.execs++
	a.pod.do(AllowExec{Run: a.id, Exclusive: exclusive})
}

func (p *Pod) endExec(e ExecEnded) {
	p.execs--
	if e.Exclusive {
		p.numbered[e.Run.App].inspected = false
	}
}
