// Package cri drives containerd as the kubelet does, for the tests and the benchmarks.
package cri

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	runtime "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// timeout is the kubelet's for one request.
const timeout = 2 * time.Minute

// A Client is a connection to containerd, which it makes again if that restarts.
type Client struct {
	runtime.RuntimeServiceClient
	// LogDir gets a directory for each Pod.
	LogDir string
}

// Dial connects at the first request.
func Dial(socket, logDir string) (*Client, error) {
	const retry = 50 * time.Millisecond
	conn, err := grpc.NewClient("unix://"+socket,
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.WaitForReady(true)),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: retry, Multiplier: 1, MaxDelay: retry},
			MinConnectTimeout: timeout,
		}))
	if err != nil {
		return nil, err
	}
	return &Client{RuntimeServiceClient: runtime.NewRuntimeServiceClient(conn), LogDir: logDir}, nil
}

// Call makes one request within the kubelet's time.
func Call[Request, Response any](
	method func(context.Context, Request, ...grpc.CallOption) (Response, error), request Request,
) (Response, error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	return method(ctx, request)
}

// PodOptions describe a Pod.
type PodOptions struct {
	Name, Handler string
	// Spec, unless empty, is its podinit/spec.
	Spec                   string
	HostNetwork, SharePids bool
	// FirstID, unless 0, gives it a user namespace whose ids start there.
	FirstID uint32
	// CgroupParent, if it is a slice, has systemd make the cgroups.
	CgroupParent string
}

// A Pod is a sandbox that runs.
type Pod struct {
	*Client
	ID     string
	Config *runtime.PodSandboxConfig
}

func defaultSeccomp() *runtime.SecurityProfile {
	return &runtime.SecurityProfile{ProfileType: runtime.SecurityProfile_RuntimeDefault}
}

// Run starts a sandbox.
func (c *Client) Run(o PodOptions) (*Pod, error) {
	namespaces := &runtime.NamespaceOption{Pid: runtime.NamespaceMode_CONTAINER}
	if o.HostNetwork {
		namespaces.Network = runtime.NamespaceMode_NODE
	}
	if o.SharePids {
		namespaces.Pid = runtime.NamespaceMode_POD
	}
	if o.FirstID != 0 {
		ids := []*runtime.IDMapping{{HostId: o.FirstID, Length: 1 << 16}}
		namespaces.UsernsOptions = &runtime.UserNamespace{Mode: runtime.NamespaceMode_POD, Uids: ids, Gids: ids}
	}
	config := &runtime.PodSandboxConfig{
		Metadata:     &runtime.PodSandboxMetadata{Name: o.Name, Namespace: "default", Uid: o.Name},
		LogDirectory: filepath.Join(c.LogDir, o.Name),
		Linux: &runtime.LinuxPodSandboxConfig{
			CgroupParent:    o.CgroupParent,
			SecurityContext: &runtime.LinuxSandboxSecurityContext{NamespaceOptions: namespaces, Seccomp: defaultSeccomp()},
		},
	}
	if o.Spec != "" {
		config.Annotations = map[string]string{"podinit/spec": o.Spec}
	}
	response, err := Call(c.RunPodSandbox, &runtime.RunPodSandboxRequest{Config: config, RuntimeHandler: o.Handler})
	return &Pod{Client: c, ID: response.GetPodSandboxId(), Config: config}, err
}

// Remove stops the Pod at once, and removes it. It can be repeated.
func (p *Pod) Remove() error {
	_, stopErr := Call(p.StopPodSandbox, &runtime.StopPodSandboxRequest{PodSandboxId: p.ID})
	if status.Code(stopErr) == codes.NotFound {
		return nil
	}
	_, err := Call(p.RemovePodSandbox, &runtime.RemovePodSandboxRequest{PodSandboxId: p.ID})
	return errors.Join(stopErr, err)
}

// ContainerConfig describes a container of the Pod, for Start.
func (p *Pod) ContainerConfig(name, image string, command ...string) *runtime.ContainerConfig {
	shared := p.Config.Linux.SecurityContext.NamespaceOptions
	return &runtime.ContainerConfig{
		Metadata: &runtime.ContainerMetadata{Name: name},
		Image:    &runtime.ImageSpec{Image: image},
		Command:  command,
		LogPath:  name + ".log",
		Linux: &runtime.LinuxContainerConfig{SecurityContext: &runtime.LinuxContainerSecurityContext{
			NamespaceOptions: &runtime.NamespaceOption{
				Network:       shared.Network,
				Pid:           shared.Pid,
				UsernsOptions: shared.UsernsOptions,
			},
			Seccomp: defaultSeccomp(),
		}},
	}
}

// A Container is one that has been created.
type Container struct {
	*Client
	ID string
}

// Start creates a container and starts it.
func (p *Pod) Start(config *runtime.ContainerConfig) (Container, error) {
	created, err := Call(p.CreateContainer,
		&runtime.CreateContainerRequest{PodSandboxId: p.ID, Config: config, SandboxConfig: p.Config})
	c := Container{p.Client, created.GetContainerId()}
	if err == nil {
		_, err = Call(p.StartContainer, &runtime.StartContainerRequest{ContainerId: c.ID})
	}
	return c, err
}

// Exec runs a command as an exec probe does, and returns its stdout. An exit code other than 0 is an error.
func (c Container) Exec(command ...string) (string, error) {
	response, err := Call(c.ExecSync, &runtime.ExecSyncRequest{ContainerId: c.ID, Cmd: command})
	if response.GetExitCode() != 0 {
		err = fmt.Errorf("%q: exit %d: %s", command, response.ExitCode, response.Stderr)
	}
	return string(response.GetStdout()), err
}

// Status returns nil if containerd gives none.
func (c Container) Status() *runtime.ContainerStatus {
	response, _ := Call(c.ContainerStatus, &runtime.ContainerStatusRequest{ContainerId: c.ID})
	return response.GetStatus()
}

// HasExited reports whether containerd has seen the container's end.
func (c Container) HasExited() bool {
	return c.Status().GetState() == runtime.ContainerState_CONTAINER_EXITED
}

// Stop sends the stop signal, and kills the container after that many seconds.
func (c Container) Stop(seconds int64) error {
	_, err := Call(c.StopContainer, &runtime.StopContainerRequest{ContainerId: c.ID, Timeout: seconds})
	return err
}

// Log returns the container's stdout and stderr together.
func (c Container) Log() string {
	text, _ := os.ReadFile(c.Status().GetLogPath())
	var log strings.Builder
	for line := range strings.Lines(string(text)) {
		// The time, the stream, whether the line is partial, and the text.
		if fields := strings.SplitN(line, " ", 4); len(fields) == 4 {
			log.WriteString(fields[3])
		}
	}
	return log.String()
}
