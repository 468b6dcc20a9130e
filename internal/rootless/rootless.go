// Package rootless makes an ordinary user's podinit the root of a user
// namespace, from where it takes the same path as the real root.
//
// Every command gets a namespace of its own, unless its state root has a shared network. They all map the same ids,
// so one can delete what another made, and no process has to keep a namespace alive.
package rootless

// #include "enter.h"
import "C"

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"

	"github.com/moby/sys/user"
)

// Begun reports whether Enter has executed this program.
func Begun() bool { return C.rootless_outcome.tried != 0 }

// UID is the user who ran podinit, even once Enter has made that user root of a namespace.
func UID() int {
	if Begun() {
		return int(C.rootless_outcome.uid)
	}
	return os.Geteuid()
}

// UserName is the name of this process's effective user, or "".
func UserName() string {
	if account, err := user.LookupUid(os.Geteuid()); err == nil {
		return account.Name
	}
	// An account in a directory service is not in /etc/passwd.
	return os.Getenv("USER")
}

// Enter does nothing for root. For anyone else it executes this program again,
// with the same pid, and returns when that one calls it. root is the state root,
// and mayShare says that the command may go on to make a shared network there.
func Enter(root string, mayShare bool) error {
	switch {
	case Begun():
		err := finish()
		openGate(root, err == nil)
		return err
	case os.Geteuid() == 0:
		return nil
	}
	env := append(os.Environ(), C.ROOTLESS_ENTER+"=1")
	if mayShare {
		env = append(env, closeGate(root)...)
	}
	if shared := sharedNamespace(root); shared >= 0 {
		env = append(env, C.ROOTLESS_JOIN+"="+strconv.Itoa(shared))
	}
	users := mapper("newuidmap", "/etc/subuid", os.Geteuid())
	groups := mapper("newgidmap", "/etc/subgid", os.Getegid())
	if users != "" && groups != "" {
		env = append(env, C.ROOTLESS_UID_MAPPER+"="+users, C.ROOTLESS_GID_MAPPER+"="+groups)
	}
	self, err := os.Executable()
	if err == nil {
		err = syscall.Exec(self, os.Args, env)
	}
	return fmt.Errorf("execute podinit again, to enter a user namespace: %w", err)
}

// failureVariable holds, across an exec, why the namespace could not be entered.
const failureVariable = "_PODINIT_ROOTLESS_FAILURE"

// KeepAcrossExec has Begun, UID and the result of Enter hold in the podinit that this
// process is about to execute, which would otherwise take itself for the real root.
func KeepAcrossExec() {
	if !Begun() {
		return
	}
	if err := finish(); err != nil {
		_ = os.Setenv(failureVariable, err.Error())
	}
	_ = os.Setenv(C.ROOTLESS_INSIDE, strconv.Itoa(UID()))
}

// mapper gives the command that maps own to 0, and the user's subordinate ids
// to 1 and up. It is empty if there are none, or the program is missing.
func mapper(program, table string, own int) string {
	uid := strconv.Itoa(os.Geteuid())
	name := UserName()
	isUsers := func(r user.SubID) bool { return r.Count > 0 && (r.Name == name || r.Name == uid) }
	ranges, _ := user.ParseSubIDFileFilter(table, isUsers)
	path, err := exec.LookPath(program)
	if len(ranges) == 0 || err != nil {
		return ""
	}
	words := []string{path, strconv.Itoa(os.Getpid()), "0", strconv.Itoa(own), "1"}
	next := int64(1)
	for i, r := range ranges {
		// The kernel refuses a map in which ranges overlap.
		earlier := append(ranges[:i:i], user.SubID{SubID: int64(own), Count: 1})
		if overlaps(r, earlier) || len(words)+3 > C.ROOTLESS_MAX_WORDS {
			continue
		}
		words = append(words, fmt.Sprint(next), fmt.Sprint(r.SubID), fmt.Sprint(r.Count))
		next += r.Count
	}
	if next == 1 {
		return ""
	}
	return strings.Join(words, "\n")
}

func overlaps(r user.SubID, others []user.SubID) bool {
	for _, other := range others {
		if r.SubID < other.SubID+other.Count && other.SubID < r.SubID+r.Count {
			return true
		}
	}
	return false
}

// finish checks what enter.c has done. If there was no mapper, it maps the user's own ids.
func finish() error {
	outcome := &C.rootless_outcome
	subordinate := os.Getenv(C.ROOTLESS_UID_MAPPER) != ""
	failure := os.Getenv(failureVariable)
	variables := []string{
		C.ROOTLESS_ENTER, C.ROOTLESS_INSIDE, C.ROOTLESS_JOIN, C.ROOTLESS_UID_MAPPER, C.ROOTLESS_GID_MAPPER,
		failureVariable,
	}
	for _, variable := range variables {
		_ = os.Unsetenv(variable)
	}
	switch {
	case failure != "":
		return errors.New(failure)
	case outcome.error != 0:
		return explain(syscall.Errno(outcome.error))
	case os.Geteuid() == 0 && os.Getegid() == 0:
		return nil
	case subordinate || outcome.mapped == 0:
		return errors.New("newuidmap and newgidmap could not map your ids in /etc/subuid and /etc/subgid; " +
			"they must be able to gain privileges")
	}
	steps := []struct{ file, text string }{
		{"setgroups", "deny"},
		{"uid_map", fmt.Sprint("0 ", outcome.uid, " 1")},
		{"gid_map", fmt.Sprint("0 ", outcome.gid, " 1")},
	}
	for _, step := range steps {
		if err := os.WriteFile("/proc/self/"+step.file, []byte(step.text), 0); err != nil {
			return explain(err)
		}
	}
	return nil
}

// explain names the settings that may have caused a failure to make the namespace.
func explain(err error) error {
	setting := "kernel.unprivileged_userns_clone, kernel.apparmor_restrict_unprivileged_userns or a seccomp filter"
	if errors.Is(err, syscall.ENOSPC) {
		setting = "user.max_user_namespaces"
	}
	return fmt.Errorf("without root a pod needs a user namespace, and making one failed: %w; "+
		"%s may forbid it. Use sudo, or --isolation none", err, setting)
}
