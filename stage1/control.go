package stage1

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/moby/sys/userns"
	"golang.org/x/sys/unix"

	"podinit/internal/api"
	"podinit/manifest"
	"podinit/policy"
	"podinit/stage1/internal/minihttp"
)

// control answers on the pod's socket. Its fields, like the policy, are touched
// only inside onLoop.
type control struct {
	*loop
	calls chan func()
	// ended is closed when the loop has; afterEnd then stands in for it.
	ended    chan struct{}
	afterEnd sync.Mutex
	// answering is held shared for each request, so that PID 1 can let them finish.
	answering sync.RWMutex
	lingering atomic.Int32
	executing atomic.Int32

	// unisolated: the pod's apps share podinit's files and pids.
	unisolated bool

	// network is nil for a pod without isolation.
	network *podNetwork

	lastID  int
	replies map[int]chan<- string
	// changed, if a client is waiting, is closed by the next note.
	changed chan struct{}
}

func newControl(l *loop) *control {
	return &control{loop: l, calls: make(chan func()), ended: make(chan struct{}), replies: map[int]chan<- string{}}
}

func (c *control) listen(dir string) error {
	if dir == "" {
		return nil
	}
	name := dir + "/" + api.Socket
	if len(name) >= len(unix.RawSockaddrUnix{}.Path) {
		fd, err := unix.Open(dir, unix.O_PATH|unix.O_CLOEXEC, 0)
		if err != nil {
			return fmt.Errorf("make the control socket: %w", err)
		}
		defer func() { _ = unix.Close(fd) }()
		name = fmt.Sprintf("/proc/self/fd/%d/%s", fd, api.Socket)
	}
	// The pod's directory is closed to others, so the moment before the chmod is safe.
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: name})
	if err == nil {
		err = os.Chmod(name, 0o600)
	}
	if err != nil {
		return fmt.Errorf("make the control socket: %w", err)
	}
	go minihttp.Serve(listener, c.answer)
	return nil
}

// onLoop runs work, which must not block, as part of the event loop.
func (c *control) onLoop(work func()) {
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
func (c *control) nextChange() <-chan struct{} {
	if c.changed == nil {
		c.changed = make(chan struct{})
	}
	return c.changed
}

func (c *control) noteChange() {
	if c.changed != nil {
		close(c.changed)
		c.changed = nil
	}
}

func (c *control) reply(r policy.Reply) {
	c.replies[r.ID] <- r.Refusal
	delete(c.replies, r.ID)
}

// finishAnswers gives the last answers a moment to leave.
func (c *control) finishAnswers() {
	done := make(chan struct{})
	go func() {
		c.answering.Lock()
		close(done)
	}()
	select {
	case <-done:
	case <-time.After(leastPatience):
	}
}

// operator returns the peer's user, if it may ask. A contained pod refuses
// another user, and anything inside the pod, even if a volume shows it the
// socket; a process outside has no pid here. Without isolation there is no
// inside, and podinit's own user and root can do to the apps what they like anyway.
func (c *control) operator(conn net.Conn) (uid int, ok bool) {
	peer := api.Peer(conn)
	if peer == nil {
		return 0, false
	}
	uid = int(peer.Uid)
	if c.unisolated {
		return uid, (uid == os.Geteuid() || uid == 0) && (peer.Pid != 0 || !c.ownNamespaceOnly)
	}
	return uid, peer.Pid == 0 && uid == os.Geteuid()
}

// nameOf avoids calling an ordinary user uid 0, as the pod's user namespace does.
func (c *control) nameOf(uid int) string {
	if !c.unisolated && userns.RunningInUserNS() {
		return "the pod's owner"
	}
	return "uid " + strconv.Itoa(uid)
}

func (c *control) answer(e *minihttp.Exchange) {
	c.answering.RLock()
	defer c.answering.RUnlock()
	target := e.URL.Query().Get("target")
	uid, admitted := c.operator(e.Conn)
	switch route := e.Method + " " + e.URL.Path; {
	case !admitted && c.unisolated:
		e.Text(http.StatusForbidden, "only podinit's own user and root may ask\n")
	case !admitted:
		e.Text(http.StatusForbidden, "only the pod's owner may ask, from outside the pod\n")
	case target != "" && c.appNamed(target) == nil && !slices.ContainsFunc(c.spec.Groups, func(g *manifest.Group) bool { return g.Name == target }):
		e.Text(http.StatusNotFound, "the pod has no app or group "+strconv.Quote(target)+"\n")
	case route == "GET /v1/status":
		e.JSON(c.statusWithUsage().Encode())
	case route == "GET /v1/metrics":
		e.Answer(http.StatusOK, "text/plain; version=0.0.4; charset=utf-8", api.Metrics(c.statusWithUsage()))
	case route == "GET /v1/why":
		var why string
		c.onLoop(func() { why = c.policy.Why() })
		e.Text(http.StatusOK, why)
	case route == "GET /v1/wait":
		c.linger(e, func() { c.answerWait(e, target) })
	case route == "GET /v1/watch":
		c.linger(e, func() { c.answerWatch(e) })
	case route == "POST /v1/sockets":
		c.network.lendSockets(e)
	case route == "POST /v1/freeze":
		c.answerFreeze(e)
	case route == "POST /v1/exec":
		defer c.stayThawed()()
		// A command takes several descriptors, which the lowest limits cannot spare.
		c.linger(
			e,
			func() { admit(e, &c.executing, max(1, minihttp.MaxClients()-4), func() { c.answerExec(e, target) }) },
		)
	case slices.Contains([]string{"POST /v1/start", "POST /v1/stop", "POST /v1/restart", "POST /v1/signal"}, route):
		c.answerRequest(
			e,
			policy.Request{
				Verb:   policy.Verb(strings.TrimPrefix(e.URL.Path, "/v1/")),
				Target: target,
				By:     c.nameOf(uid),
			},
		)
	default:
		e.Text(http.StatusNotFound, "no such route\n")
	}
}

// linger gives an answer that may take any time. It leaves a quarter of the
// socket's places free, so that a stop always gets through.
func (c *control) linger(e *minihttp.Exchange, answer func()) {
	admit(e, &c.lingering, minihttp.MaxClients()*3/4, answer)
}

func admit(e *minihttp.Exchange, count *atomic.Int32, most int, answer func()) {
	defer count.Add(-1)
	if int(count.Add(1)) > most {
		e.Text(http.StatusServiceUnavailable, "too many clients are waiting or running commands\n")
		return
	}
	answer()
}

func (c *control) appNamed(name string) *app {
	if i := slices.IndexFunc(c.apps, func(a *app) bool { return a.spec.Name == name }); i >= 0 {
		return c.apps[i]
	}
	return nil
}

func (c *control) statusWithUsage() *api.Pod {
	var now snapshot
	c.onLoop(func() { now = c.snapshot() })
	pod := now.describe()
	for _, apps := range [][]api.App{pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses} {
		for i := range apps {
			if apps[i].State.Running != nil {
				memory, cpu := c.appNamed(apps[i].Name).box.Usage()
				apps[i].Usage = &api.Usage{MemoryBytes: memory, CPUSeconds: cpu}
			}
		}
	}
	return pod
}

func (c *control) answerRequest(e *minihttp.Exchange, request policy.Request) {
	if request.Verb == policy.VerbSignal {
		signal, err := manifest.ParseSignal(e.URL.Query().Get("signal"))
		if err != nil {
			e.Text(http.StatusBadRequest, err.Error()+"\n")
			return
		}
		request.Signal = signal.Number()
	}
	if text := e.URL.Query().Get("grace"); text != "" {
		const longest = 1e9
		seconds, err := strconv.ParseFloat(text, 64)
		if within := seconds >= 0 && seconds <= longest; err != nil || !within {
			e.Text(http.StatusBadRequest, "`grace` is a number of seconds, from 0 to 1e9\n")
			return
		}
		request.Grace = new(manifest.Seconds(seconds).Duration())
	}
	reply := make(chan string, 1)
	c.onLoop(func() {
		c.lastID++
		request.ID, c.replies[c.lastID] = c.lastID, reply
		if c.code == nil {
			c.step(request)
			return
		}
		// The loop's timer has another use by now.
		for _, action := range c.policy.Step(c.now(), request) {
			c.do(action)
		}
	})
	select {
	case <-e.Gone():
	case refusal := <-reply:
		if refusal != "" {
			e.Text(http.StatusConflict, refusal+"\n")
		} else {
			e.JSON(c.statusWithUsage().Encode())
		}
	}
}

// answerWait answers with the status once the target is ready, or has ended.
func (c *control) answerWait(e *minihttp.Exchange, target string) {
	condition := e.URL.Query().Get("for")
	if condition != "" && condition != "ready" && condition != "exit" {
		e.Text(http.StatusBadRequest, "`for` is ready or exit\n")
		return
	}
	for gone := e.Gone(); ; {
		var now snapshot
		var changed <-chan struct{}
		c.onLoop(func() { now, changed = c.snapshot(), c.nextChange() })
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

// pace comes between two looks at the whole pod. With a look at each change, n
// apps would cost n² to start.
func (c *control) pace() {
	const perApp, few = 100 * time.Microsecond, 10
	if len(c.apps) > few {
		time.Sleep(time.Duration(len(c.apps)) * perApp)
	}
}
