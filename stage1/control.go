package stage1

import (
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/moby/sys/userns"
	"golang.org/x/sys/unix"

	"podinit/internal/api"
	"podinit/internal/control"
	"podinit/internal/logs"
	"podinit/manifest"
	"podinit/policy"
)

// A controlServer answers on the pod's socket. Its fields, like the policy, are touched
// only inside onLoop.
type controlServer struct {
	*loop
	calls chan func()
	// ended is closed when the loop has; afterEnd then stands in for it.
	ended    chan struct{}
	afterEnd sync.Mutex
	// answering is held shared for each request, so that PID 1 can let them finish.
	answering sync.RWMutex
	// commands counts those of `exec`, of which there may be maxCommands.
	commands    control.Quota
	maxCommands int

	// unisolated says that the pod's apps share podinit's files and pids.
	unisolated bool

	// network is nil for a pod without isolation.
	network *podNetwork

	revisions revisions

	lastID  int
	replies map[int]chan<- string
	// changed, if a client is waiting, is closed by the next note.
	changed chan struct{}
}

func newControlServer(l *loop, first *revision) *controlServer {
	return &controlServer{
		revisions: revisions{kept: []*revision{first}, holds: map[*revision]int{}, stored: first},
		loop:      l,
		calls:     make(chan func()),
		ended:     make(chan struct{}),
		replies:   map[int]chan<- string{},
	}
}

// listen serves the socket in the pod's directory, if it has one.
func (c *controlServer) listen(dir string) error {
	if dir == "" {
		return nil
	}
	listener, err := control.Listen(dir)
	if err != nil {
		return err
	}
	server := &control.Server{Handle: c.answer, Authorize: c.authorize, MaxClients: control.MaxInitClients()}
	// A command takes several descriptors, which the lowest limits cannot spare.
	c.maxCommands = max(1, server.MaxClients-4)
	go server.Serve(listener)
	return nil
}

// onLoop runs work, which must not block, as part of the event loop.
func (c *controlServer) onLoop(work func()) {
	done := make(chan struct{})
	select {
	case c.calls <- func() { work(); close(done) }:
		<-done
	case <-c.ended:
		c.afterEnd.Lock()
		defer c.afterEnd.Unlock()
		work()
	}
}

// nextChange returns what the next note closes.
func (c *controlServer) nextChange() <-chan struct{} {
	if c.changed == nil {
		c.changed = make(chan struct{})
	}
	return c.changed
}

func (c *controlServer) noteChange() {
	if c.changed != nil {
		close(c.changed)
		c.changed = nil
	}
}

func (c *controlServer) reply(r policy.Reply) {
	c.replies[r.ID] <- r.Refusal
	delete(c.replies, r.ID)
}

// finishAnswers gives the last answers a moment to leave.
func (c *controlServer) finishAnswers() {
	done := make(chan struct{})
	go func() {
		c.answering.Lock()
		close(done)
	}()
	select {
	case <-done:
	case <-time.After(minOutputTimeout):
	}
}

// authorize refuses a peer that may not ask. A contained pod refuses another user, and
// anything inside the pod, even if a volume shows it the socket; a process outside has
// no pid here. Without isolation there is no inside, and podinit's own user and root
// can do to the apps what they like anyway.
func (c *controlServer) authorize(peer *unix.Ucred) error {
	isOwner := peer != nil && int(peer.Uid) == os.Geteuid()
	if !c.unisolated {
		if !isOwner || peer.Pid != 0 {
			return errors.New("only the pod's owner may ask, from outside the pod")
		}
		return nil
	}
	isRoot := peer != nil && peer.Uid == 0
	if !isOwner && !isRoot || c.ownNamespaceOnly && peer.Pid == 0 {
		return errors.New("only podinit's own user and root may ask")
	}
	return nil
}

// nameOf names a client in events. It avoids calling an ordinary user uid 0, as the pod's user namespace does.
func (c *controlServer) nameOf(peer *unix.Ucred) string {
	if !c.unisolated && userns.RunningInUserNS() {
		return "the pod's owner"
	}
	return "uid " + strconv.Itoa(int(peer.Uid))
}

// answer routes a request.
func (c *controlServer) answer(e *control.Exchange) {
	c.answering.RLock()
	defer c.answering.RUnlock()
	target := e.Query.Get("target")
	if target != "" && !c.hasTarget(target) {
		e.Error(control.StatusNotFound, "the pod has no app or group "+strconv.Quote(target))
		return
	}
	admitted := true
	switch e.Route() {
	case "GET /v1/status":
		c.answerStatus(e)
	case "GET /v1/metrics":
		e.Answer(control.StatusOK, "text/plain; version=0.0.4; charset=utf-8", api.Metrics(c.statusWithUsage()))
	case "GET /v1/why":
		var why string
		c.onLoop(func() { why = c.policy.Why() })
		e.Text(control.StatusOK, why)
	case "GET /v1/wait":
		admitted = e.LongPoll(func() { c.answerWait(e, target) })
	case "GET /v1/watch":
		admitted = e.LongPoll(func() { c.answerWatch(e) })
	case "POST /v1/sockets":
		c.network.passSockets(e)
	case "GET /v1/headline":
		admitted = e.LongPoll(func() { c.answerHeadlines(e) })
	case "GET /v1/revision":
		c.answerDescription(e)
	case "POST /v1/revision":
		admitted = e.LongPoll(func() { c.answerChange(e) })
	case "POST /v1/scale":
		admitted = e.LongPoll(func() { c.answerScale(e) })
	case "POST /v1/freeze":
		c.answerFreeze(e)
	case "GET /v1/inspect":
		c.answerInspect(e)
	case "POST /v1/files/read", "POST /v1/files/write":
		admitted = c.admitCopy(e, target)
	case "POST /v1/exec":
		admitted = c.admitExec(e, target)
	case "POST /v1/start", "POST /v1/stop", "POST /v1/restart", "POST /v1/signal":
		c.answerRequest(e, target)
	default:
		e.Error(control.StatusNotFound, "no such route")
	}
	if !admitted {
		e.Error(control.StatusServiceUnavailable, "too many clients are waiting or running commands")
	}
}

func (c *controlServer) hasTarget(name string) bool {
	a := c.appNamed(name)
	return a != nil && !a.spec.IsRunner ||
		slices.ContainsFunc(c.roster.Load().spec.Groups, func(group *manifest.Group) bool { return group.Name == name })
}

func (c *controlServer) appNamed(name string) *app { return c.roster.Load().appNamed(name) }

// answerStatus leaves out of a brief status what most of its cost goes to.
func (c *controlServer) answerStatus(e *control.Exchange) {
	if !e.Query.Has("brief") {
		e.JSON(c.statusWithUsage().Encode())
		return
	}
	var now snapshot
	c.onLoop(func() { now = c.snapshot() })
	pod := now.describe()
	pod.Metadata.Labels, pod.Metadata.Annotations, pod.Status.Conditions = nil, nil, nil
	e.JSON(logs.AppendJSON(nil, pod))
}

// statusWithUsage is the pod's status, with what the cgroups of its running apps say.
func (c *controlServer) statusWithUsage() *api.Pod {
	var now snapshot
	var roster *roster
	c.onLoop(func() { now, roster = c.snapshot(), c.roster.Load() })
	pod := now.describe()
	for _, apps := range [][]api.App{pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses} {
		for i := range apps {
			if apps[i].State.Running != nil {
				memory, cpu := roster.appNamed(apps[i].Name).runtime.Usage()
				apps[i].Usage = &api.Usage{MemoryBytes: memory, CPUSeconds: cpu}
			}
		}
	}
	return pod
}

// parseRequest reads the request for the policy that a route and its query stand for.
func parseRequest(e *control.Exchange) (request policy.Request, err error) {
	request.Verb = policy.Verb(strings.TrimPrefix(e.Path, "/v1/"))
	if request.Verb == policy.VerbSignal {
		signal, err := manifest.ParseSignal(e.Query.Get("signal"))
		if err != nil {
			return request, err
		}
		request.Signal = signal.Number()
	}
	if text := e.Query.Get("grace"); text != "" {
		const longest = 1e9
		seconds, err := strconv.ParseFloat(text, 64)
		if within := seconds >= 0 && seconds <= longest; err != nil || !within {
			return request, errors.New("`grace` is a number of seconds, from 0 to 1e9")
		}
		request.Grace = new(manifest.Seconds(seconds).Duration())
	}
	return request, nil
}

// answerRequest has the policy start, stop, restart or signal the target, and answers when that is done.
func (c *controlServer) answerRequest(e *control.Exchange, target string) {
	request, err := parseRequest(e)
	if err != nil {
		e.Error(control.StatusBadRequest, err.Error())
		return
	}
	request.Target, request.By = target, c.nameOf(e.Peer)
	if request.Verb == policy.VerbStop && e.Query.Get("by") == api.ByController {
		c.out.leaveStopToController()
	}
	reply := make(chan string, 1)
	c.onLoop(func() {
		c.lastID++
		request.ID, c.replies[c.lastID] = c.lastID, reply
		c.step(request)
	})
	select {
	case <-e.Gone():
	case refusal := <-reply:
		if refusal != "" {
			e.Error(control.StatusConflict, refusal)
		} else {
			e.JSON(c.statusWithUsage().Encode())
		}
	}
}

// answerWait answers with the status once the target is ready, or has ended.
func (c *controlServer) answerWait(e *control.Exchange, target string) {
	condition := e.Query.Get("for")
	if condition != "" && condition != "ready" && condition != "exit" {
		e.Error(control.StatusBadRequest, "`for` is ready or exit")
		return
	}
	for gone := e.Gone(); ; {
		var now snapshot
		var changed <-chan struct{}
		c.onLoop(func() { now, changed = c.snapshot(), c.nextChange() })
		if target != "" && !c.hasTarget(target) {
			e.Error(control.StatusNotFound, strconv.Quote(target)+" has been removed from the pod")
			return
		}
		pod := now.describe()
		if _, ended := pod.Status.Outcome(target); ended || condition == "ready" && pod.Status.TargetReady(target) {
			e.JSON(pod.Encode())
			return
		}
		c.pace()
		select {
		case <-changed:
		case <-gone:
			return
		}
	}
}

// pace sleeps between two snapshots of a large pod. With a snapshot at each change, n
// apps would cost n² to start.
func (c *controlServer) pace() {
	const perApp, few = 100 * time.Microsecond, 10
	if apps := len(c.roster.Load().apps); apps > few {
		time.Sleep(time.Duration(apps) * perApp)
	}
}
