package network

// #include "helper_wait.h"
import "C"

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"podinit/internal/link"
	"podinit/oci"
)

// PID 1 has left the host's namespaces, and a detached pod has no launcher. So a pod that can reach out has a
// helper on the host, which follows the host's default routes and resolver and restarts pasta. It sends PID 1
// what has changed, and takes nothing from the pod. The kernel kills it when PID 1 ends.

// stateVariable holds, in the helper's environment, what it knows between two executions.
const stateVariable = "_PODINIT_NETWORK_STATE"

const (
	// firstLook is when a helper first looks at the host. A pod that ends sooner never pays for that.
	firstLook = 500 * time.Millisecond
	// settleTime lets a change that takes several steps finish, and spaces out the helper's rounds.
	settleTime = 50 * time.Millisecond
	// After a failure the helper tries again, after firstRetry and then twice as long each time. After maxRetries,
	// only a change on the host brings another try.
	firstRetry = time.Second
	maxRetries = 8
	// forever is the timeout of a helper that waits only for a change.
	forever = -time.Millisecond
)

// A helper's exported fields are its state. Descriptors keep their numbers when it executes itself again.
type helper struct {
	*Attachment
	// NamespaceFD is 0 on the host's network. UpdatesFD leads to PID 1.
	NamespaceFD, UpdatesFD int
	// Watch wakes the helper when the host has changed.
	Watch watch
	// Failures counts the rounds that have failed in a row, and LastWarning is not repeated.
	Failures    int
	LastWarning string

	// receiver, if set, takes the updates and their descriptors in place of a PID 1.
	receiver func(link.NetworkUpdate, []int)
}

func (h *helper) arguments() []string { return []string{"podinit", "network", h.PodName} }

// environment has the next execution wait for the timeout, a change on the host, or the end of a pasta.
func (h *helper) environment(timeout time.Duration) ([]string, error) {
	state, err := json.Marshal(h)
	wait := strconv.FormatInt(timeout.Milliseconds(), 10)
	for _, fd := range slices.Concat(h.Watch.Events, h.pastaDescriptors()) {
		wait += " " + strconv.Itoa(fd)
	}
	env := []string{
		C.HELPER_WAIT_VARIABLE + "=" + wait,
		stateVariable + "=" + string(state),
		"PATH=" + os.Getenv("PATH"),
		"GOMAXPROCS=1",
	}
	return env, err
}

func (h *helper) descriptors() []int {
	all := slices.Concat([]int{h.NamespaceFD, h.UpdatesFD}, h.Watch.Events, h.Watch.Held, h.pastaDescriptors())
	return slices.DeleteFunc(all, func(fd int) bool { return fd == 0 })
}

// startHelper runs in the launcher. The helper will not repeat the warning, if any, that the launcher has given.
func (a *Attachment) startHelper(prealloc *oci.Prealloc, warned string) error {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("socketpair", err)
	}
	defer func() { _ = unix.Close(ends[1]) }()
	h := &helper{Attachment: a, UpdatesFD: ends[1], LastWarning: warned}
	if a.namespace != nil {
		h.NamespaceFD = int(a.namespace.Fd())
	}
	env, err := h.environment(firstLook)
	if err != nil {
		_ = unix.Close(ends[0])
		return err
	}
	pid, deathPipe, err := prealloc.StartSelfWithDeathPipe(h.arguments(), env, h.descriptors())
	if pid != 0 {
		a.reapLater(pid)
	}
	if err != nil {
		closeAll(append(deathPipe, ends[0]))
		return err
	}
	a.Updates, a.DeathPipes = ends[0], append(a.DeathPipes, deathPipe...)
	return nil
}

// IsHelper reports whether this process is a pod's network helper.
func IsHelper() bool { return os.Getenv(stateVariable) != "" }

// RunHelper makes one round, and executes this program again to wait for the next. It returns only if it cannot.
func RunHelper() error {
	var h helper
	if err := json.Unmarshal([]byte(os.Getenv(stateVariable)), &h); err != nil {
		return fmt.Errorf("read the network helper's state: %w", err)
	}
	if h.Attachment == nil || h.UpdatesFD == 0 {
		return errors.New("the network helper's state is incomplete")
	}
	// CNI plugins get this environment, and must get none of these descriptors.
	_ = os.Unsetenv(stateVariable)
	_ = os.Unsetenv(C.HELPER_WAIT_VARIABLE)
	for _, fd := range h.descriptors() {
		unix.CloseOnExec(fd)
	}
	if h.NamespaceFD != 0 {
		h.namespace = os.NewFile(uintptr(h.NamespaceFD), "network namespace")
	}
	time.Sleep(settleTime)
	env, err := h.environment(h.round())
	if err == nil {
		for _, fd := range h.descriptors() {
			_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETFD, 0)
		}
		err = syscall.Exec("/proc/self/exe", h.arguments(), env)
	}
	h.warn(fmt.Errorf("the network helper cannot go on: %w", err))
	// This also keeps the namespace's file from being collected, and so closed, before the exec.
	h.Close()
	return err
}

// round returns how long to wait before the next, if nothing changes.
func (h *helper) round() time.Duration {
	err := h.follow()
	if err == nil {
		h.Failures, h.LastWarning = 0, ""
		return forever
	}
	h.warn(err)
	h.Failures++
	if h.Failures > maxRetries {
		return forever
	}
	return firstRetry << (h.Failures - 1)
}

func (h *helper) warn(err error) {
	if err.Error() != h.LastWarning {
		h.LastWarning = err.Error()
		h.send(link.NetworkUpdate{Warning: strings.ReplaceAll(err.Error(), "\n", "; ")})
	}
}

// send closes the descriptors. It fails only when PID 1 has ended, and then so does the helper.
func (h *helper) send(update link.NetworkUpdate, descriptors ...int) {
	if h.receiver != nil {
		h.receiver(update, descriptors)
		return
	}
	defer closeAll(descriptors)
	text, _ := json.Marshal(update)
	var rights []byte
	if len(descriptors) > 0 {
		rights = unix.UnixRights(descriptors...)
	}
	for errors.Is(unix.Sendmsg(h.UpdatesFD, text, rights, nil, unix.MSG_NOSIGNAL), unix.EINTR) {
	}
}
