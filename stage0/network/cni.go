package network

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"podinit/internal/remove"
)

// timeout bounds each run of a plugin, and pasta's start.
const timeout = time.Minute

// A result is a plugin's answer.
type result struct {
	Interfaces []struct{ Name, MAC, Sandbox string }
	DNS        offeredDNS
	// An error has these.
	Code         int
	Msg, Details string

	text json.RawMessage
}

// parseResult leaves text nil unless the plugin succeeded.
func parseResult(text []byte) (r result) {
	if json.Unmarshal(text, &r) == nil && r.Code == 0 && r.Msg == "" {
		r.text = text
	}
	return r
}

func (a *Attachment) add(dir string) error {
	p, err := openPlan(dir)
	if err != nil {
		return err
	}
	defer p.close()
	var last result
	for i := range p.Network.Plugins {
		answer, err := os.OpenFile(resultFile(dir, i), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return fmt.Errorf("record the pod's network: %w", err)
		}
		last, err = p.call("ADD", i, a.namespace, last, answer)
		_ = answer.Close()
		if err != nil {
			return err
		}
	}
	a.offered = last.DNS
	return nil
}

// call runs one plugin. The namespace is nil once it has gone.
func (p *plan) call(
	verb string,
	index int,
	namespace *os.File,
	previous result,
	answer *os.File,
) (r result, err error) {
	kind := p.Network.Plugins[index].text("type")
	defer func() {
		if err != nil {
			err = fmt.Errorf("network %s: %s by the CNI plugin %s: %w", p.Network.Name, verb, kind, err)
		}
	}()
	path := findIn(p.PluginDirs, kind)
	if path == "" {
		return r, fmt.Errorf("it is not in %s", strings.Join(p.PluginDirs, ", "))
	}
	config := maps.Clone(p.Network.Plugins[index])
	config["name"], _ = json.Marshal(p.Network.Name)
	config["cniVersion"], _ = json.Marshal(p.Network.CNIVersion)
	if previous.text != nil {
		config["prevResult"] = previous.text
	}
	input, err := json.Marshal(config)
	if err != nil {
		return r, err
	}
	said, err := newTranscript()
	if err != nil {
		return r, err
	}
	defer said.close()
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	cmd := p.command(ctx, path)
	cmd.Env = append(cmd.Env, "CNI_COMMAND="+verb, "CNI_CONTAINERID="+p.ContainerID, "CNI_NETNS="+pathOf(namespace),
		"CNI_IFNAME="+podInterface, "CNI_ARGS="+p.Args, "CNI_PATH="+strings.Join(p.PluginDirs, ":"))
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(input), answer, said.file
	err = cmd.Run()
	r = parseResult(contents(answer))
	switch {
	case err != nil && ctx.Err() != nil:
		return r, fmt.Errorf("no answer in %v", timeout)
	case err != nil:
		return r, errors.New(cmp.Or(strings.TrimSpace(r.Msg+" "+r.Details), said.lastLine(), err.Error()))
	case verb == "ADD" && r.text == nil:
		return r, errors.New("its answer is not a CNI result")
	}
	return r, nil
}

// command starts a session, so that Ctrl-C does not stop a plugin halfway.
func (p *plan) command(ctx context.Context, path string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Env, cmd.SysProcAttr = append(os.Environ(), "PATH="+systemPath()), &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return unix.Kill(-cmd.Process.Pid, unix.SIGKILL) }
	cmd.ExtraFiles, cmd.WaitDelay = []*os.File{p.lock}, time.Second
	return cmd
}

// pathOf names a namespace for other processes, without a mount that would have to be removed.
func pathOf(namespace *os.File) string {
	if namespace == nil {
		return ""
	}
	self, _ := os.Readlink("/proc/self")
	return fmt.Sprintf("/proc/%s/fd/%d", self, namespace.Fd())
}

// leaveCNI undoes add, however far it came. Each step that succeeds is struck from the
// record, since repeating it could hit a pod that has since been given the address.
func leaveCNI(dir string, namespace *os.File) error {
	p, err := openPlan(dir)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer p.close()
	var results []result
	var last result
	for i := range p.Network.Plugins {
		text, err := os.ReadFile(resultFile(dir, i))
		if errors.Is(err, os.ErrNotExist) {
			break
		} else if err != nil {
			return err
		}
		r := parseResult(text)
		results = append(results, r)
		if r.text != nil {
			last = r
		}
	}
	for i, r := range slices.Backward(results) {
		if i == 0 && (namespace == nil || r.text == nil) {
			// The first plugin frees the address, which nothing may still be using.
			if err := errors.Join(removeLinks(last), p.removeRules()); err != nil {
				return fmt.Errorf("network %s: %w", p.Network.Name, err)
			}
		}
		// A plugin that could not add, say for a fault in its configuration, may never manage to delete.
		if err := p.delete(i, namespace, last); err != nil && r.text != nil {
			return err
		}
		if err := os.Remove(resultFile(dir, i)); err != nil {
			return err
		}
	}
	return remove.Tree(dir)
}

func (p *plan) delete(index int, namespace *os.File, previous result) error {
	answer, err := newTranscript()
	if err != nil {
		return err
	}
	defer answer.close()
	_, err = p.call("DEL", index, namespace, previous, answer.file)
	return err
}
