package controller

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"podinit/controller/internal/parent"
	"podinit/internal/control"
	"podinit/internal/lock"
	"podinit/manifest"
)

// A Namespace is the way to the one controller that runs a namespace's detached workloads and its network.
type Namespace struct {
	// Root is the state root.
	Root, Name string
}

// namespacesDir is the directory of a state root that has a directory for each namespace.
const namespacesDir = "namespaces"

// logFile, in a namespace's directory, has what its controllers and their parent have written as they crashed.
const logFile = "controller.log"

// The bytes of a namespace's lock file. The first is held by the parent, for as long as that or a controller lives.
const (
	runningByte lock.Byte = 0
	// wantedByte is shared by all who need the controller. It takes the byte for itself before it ends.
	wantedByte lock.Byte = 1
)

// The names under which the parent keeps the namespace's own descriptors.
const (
	keptLock   = "lock"
	keptSocket = "socket"
)

// namespace returns that of the workload, which a change, if there is one, is about to create.
func (s store) namespace(change *Change) Namespace {
	id := manifest.ParseKey(s.name)
	if change != nil {
		id = change.Workload.Identity()
	} else if w := s.find(); w != nil {
		id = w.Identity()
	}
	return Namespace{s.root, id.Namespace}
}

func (n Namespace) path(names ...string) string {
	return filepath.Join(append([]string{n.Root, namespacesDir, n.Name}, names...)...)
}

// IsRunning reports whether the namespace has a controller, or a parent that is about to start one.
func (n Namespace) IsRunning() bool {
	file, err := os.Open(n.path(lockFile))
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	return runningByte.IsHeld(file)
}

// Hold starts the controller if there is none, and keeps it from ending until every copy of the file is
// closed. The caller has called stage0.Host.Prepare, since a new controller stays in its scope and user namespace.
func (n Namespace) Hold() (*os.File, error) {
	var err error
	if n.Root, err = filepath.Abs(n.Root); err != nil {
		return nil, err
	}
	hold, err := n.want()
	if err != nil {
		return nil, err
	}
	claimed, err := lock.Claim(n.path(lockFile))
	if err == nil {
		err = errors.Join(n.start(claimed), claimed.Close())
	}
	if err != nil && !errors.Is(err, lock.ErrHeld) {
		_ = hold.Close()
		return nil, fmt.Errorf("start the controller of namespace %s: %w", n.Name, err)
	}
	return hold, nil
}

// want takes a share of wantedByte. It waits for a controller that has begun to end.
func (n Namespace) want() (*os.File, error) {
	if err := checkOwnerOf(n.Root, filepath.Dir(n.path())); err != nil {
		return nil, err
	}
	for deadline := time.Now().Add(claimTimeout); ; time.Sleep(claimInterval) {
		file, err := n.tryWant()
		// A controller that ends removes the lock file, and the directory if that is then empty.
		isRace := errors.Is(err, os.ErrNotExist) || errors.Is(err, os.ErrExist)
		if !isRace || time.Now().After(deadline) {
			return file, err
		}
	}
}

func (n Namespace) tryWant() (*os.File, error) {
	if err := os.MkdirAll(n.path(), 0o700); err != nil {
		return nil, fmt.Errorf("make the state directory: %w; choose another with --root", err)
	}
	file, err := os.OpenFile(n.path(lockFile), os.O_RDWR|os.O_CREATE|unix.O_NOFOLLOW, 0o600)
	if err != nil {
		return nil, err
	}
	const shared = true
	err = wantedByte.TakeWithin(file, shared, claimTimeout)
	var stat unix.Stat_t
	if err == nil && unix.Fstat(int(file.Fd()), &stat) == nil && stat.Nlink == 0 {
		err = os.ErrNotExist
	}
	if err != nil {
		_ = file.Close()
		return nil, fmt.Errorf("namespace %s: %w", n.Name, err)
	}
	return file, nil
}

// start starts a parent, gives it the claimed lock and a new socket, and asks it for a controller.
func (n Namespace) start(claimed *os.File) error {
	program, err := os.OpenFile("/proc/self/exe", unix.O_PATH, 0)
	if err != nil {
		return err
	}
	defer func() { _ = program.Close() }()
	link, err := n.startParent()
	if err != nil {
		return err
	}
	defer link.Close()
	listener, err := listenIn(n.path(), link, keptSocket)
	if err != nil {
		return err
	}
	err = errors.Join(
		listener.Close(),
		link.Keep(keptLock, int(claimed.Fd())),
		link.Keep(parent.Program, int(program.Fd())),
	)
	if err != nil {
		return err
	}
	return link.Succeed()
}

func (n Namespace) startParent() (*parent.Link, error) {
	log, err := os.OpenFile(n.path(logFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND|unix.O_NOFOLLOW, 0o600)
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	return parent.Start([]string{"--root", n.Root, n.Name}, log)
}

var errNoController = errors.New("the namespace has no controller")

// client returns a client of the namespace's socket, whose calls fail with errNoController if there is none.
func (n Namespace) client() control.Client {
	absent := func() error {
		if n.IsRunning() {
			return nil
		}
		return errNoController
	}
	return control.Client{Dir: n.path(), Absent: absent, DialTimeout: dialTimeout}
}

// call sends a request to the controller, which it starts if need be. The request must be one that can be sent
// twice, since that is done if the controller is replaced before it has answered.
func (n Namespace) call(route string, body []byte) (answer []byte, err error) {
	r := control.Request{Route: route, Body: body, Deadline: time.Now().Add(openTimeout)}
	for ; time.Now().Before(r.Deadline); time.Sleep(resendInterval) {
		hold, err := n.Hold()
		if err != nil {
			return nil, err
		}
		answer, err = n.client().Call(r)
		_ = hold.Close()
		switch {
		case errors.Is(err, control.ErrCutShort), errors.Is(err, errNoController):
		case errors.Is(err, os.ErrDeadlineExceeded), errors.Is(err, control.ErrNotListening):
		default:
			return answer, err
		}
	}
	return nil, fmt.Errorf("the controller of namespace %s does not answer; %s may say why", n.Name, n.path(logFile))
}

// openTimeout bounds the wait for a controller to create or adopt a workload.
const openTimeout = changeTimeout + claimTimeout + adoptionTimeout

// spawn has the namespace's controller run the workload, and returns once that answers. With
// a change the controller creates the workload, and without one it adopts it. uid may be empty.
func (s store) spawn(change *Change, uid string) error {
	r := openRequest{Key: s.name, Change: change, UID: cmp.Or(uid, manifest.NewUID()), Caller: ownPlace()}
	if change != nil {
		if err := change.checkSize(); err != nil {
			return err
		}
	}
	_, err := s.namespace(change).call(routeOpen, asJSON(r))
	if control.HasStatus(err, control.StatusPreconditionFailed) {
		return errNameInUse(s.name)
	}
	return err
}
