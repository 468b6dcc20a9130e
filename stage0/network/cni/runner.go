package cni

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/containernetworking/cni/libcni"
	"github.com/containernetworking/cni/pkg/types"
	"github.com/containernetworking/cni/pkg/version"
	"golang.org/x/sys/unix"

	"podinit/stage0/network"
	"podinit/stage0/network/internal/program"
)

// An operation is a value of CNI_COMMAND.
type operation string

const (
	opAdd    operation = "ADD"
	opDelete operation = "DEL"
)

// client returns libcni, set up for one operation. Its cache is in the record, and goes with that.
func (r *record) client(op operation) *libcni.CNIConfig {
	return libcni.NewCNIConfigWithCacheDir(r.PluginDirs, r.dir, &runner{record: r, op: op})
}

// runtimeConf describes the pod to the plugins. The namespace is nil once it has gone.
func (r *record) runtimeConf(namespace *os.File) *libcni.RuntimeConf {
	conf := &libcni.RuntimeConf{ContainerID: r.ContainerID, IfName: network.PodInterface}
	for pair := range strings.SplitSeq(r.Args, ";") {
		key, value, _ := strings.Cut(pair, "=")
		conf.Args = append(conf.Args, [2]string{key, value})
	}
	if namespace != nil {
		// This names it for other processes, without a mount that would have to be removed.
		self, _ := os.Readlink("/proc/self")
		conf.NetNS = fmt.Sprintf("/proc/%s/fd/%d", self, namespace.Fd())
	}
	return conf
}

// A runner starts plugins for libcni. Unlike libcni's own, it has a plugin that adds
// write its result straight into the record, and has every plugin hold the record's lock.
type runner struct {
	version.PluginDecoder
	record *record
	op     operation
	// started counts the plugins so far.
	started int
}

// A pluginError is the failure of one run of a plugin.
type pluginError struct {
	op   operation
	kind string
	err  error
}

func (e *pluginError) Error() string {
	return fmt.Sprintf("%s by the CNI plugin %s: %v", e.op, e.kind, e.err)
}

func (r *runner) FindInPath(kind string, dirs []string) (string, error) {
	path := program.FindIn(dirs, kind)
	if path == "" {
		return "", &pluginError{r.op, kind, fmt.Errorf("it is not in %s", strings.Join(dirs, ", "))}
	}
	return path, nil
}

func (r *runner) ExecPlugin(ctx context.Context, path string, config []byte, env []string) ([]byte, error) {
	answer, err := r.run(ctx, path, config, env)
	if err != nil {
		return nil, &pluginError{r.op, filepath.Base(path), err}
	}
	return answer, nil
}

func (r *runner) run(ctx context.Context, path string, config []byte, env []string) ([]byte, error) {
	stderr, err := program.NewTranscript()
	if err != nil {
		return nil, err
	}
	defer func() { _ = stderr.Close() }()
	stdout, err := r.newStdout()
	if err != nil {
		return nil, err
	}
	defer func() { _ = stdout.Close() }()
	ctx, cancel := context.WithTimeout(ctx, program.Timeout)
	defer cancel()
	cmd := r.record.command(ctx, env, path)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(config), stdout, stderr

	err = cmd.Run()
	answer := program.Output(stdout)
	switch {
	case err != nil && ctx.Err() != nil:
		return nil, fmt.Errorf("no answer in %v", program.Timeout)
	case err != nil:
		var refusal types.Error
		_ = json.Unmarshal(answer, &refusal)
		return nil, errors.New(cmp.Or(refusal.Error(), program.LastLine(stderr), err.Error()))
	case r.op == opAdd && !isSuccess(answer):
		return nil, errors.New("its answer is not a CNI result")
	}
	return answer, nil
}

func (r *runner) newStdout() (*os.File, error) {
	if r.op != opAdd {
		return program.NewTranscript()
	}
	name := r.record.resultFile(r.started)
	r.started++
	return os.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
}

// command prepares a program that holds the record's lock. It gets a session
// of its own, so that a timeout ends its children too.
func (r *record) command(ctx context.Context, env []string, path string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Env = append(env[:len(env):len(env)], "PATH="+program.SystemPath())
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return unix.Kill(-cmd.Process.Pid, unix.SIGKILL) }
	cmd.ExtraFiles = []*os.File{r.lock}
	cmd.WaitDelay = time.Second
	return cmd
}
