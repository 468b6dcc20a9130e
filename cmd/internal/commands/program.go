package commands

import (
	"encoding/json"
	"time"

	"podinit/image"
	"podinit/manifest"
	"podinit/manifest/loader"
	"podinit/oci/verbs"
	"podinit/stage0"
	"podinit/stage0/pods"
	"podinit/stage1"
)

// A Program is what a main package is made of. The core leaves every hook nil, and the full program fills them in.
type Program struct {
	// Version and Commit are what the linker stamped, or empty.
	Version, Commit string
	// State is what the core carried over when it handed over to the full program.
	State []byte

	// PodExtras is what PID 1 can do only in the full program.
	PodExtras *stage1.Extras
	// Runc is what podinit-oci takes from runc's libraries.
	Runc verbs.Library
	// Readers compile the manifests of workloads and of appc pods.
	Readers   *loader.Readers
	Commands  FullCommands
	Workloads Workloads
}

// FullCommands carries out the requests that the core can only parse.
type FullCommands interface {
	EverydayCommands

	Plan(*Session, *ManifestRequest) error
	Simulate(*Session, *SimulateRequest) error
	Schema(*Session) error
	Initramfs(*Session, *InitramfsRequest) error
	OnHost(*Session, *HostRequest) error

	// Fetcher pulls and unpacks images, and shows its progress.
	Fetcher(*Session) image.Fetcher
	// AddImages pulls or imports.
	AddImages(*Session, *image.Store, *AddImagesRequest) error

	// Apply is also for `up`, and for a `run` of several pods or workloads.
	Apply(*Session, *ApplyRequest) error
	Down(*Session, *DownRequest) error
	// WhyAll is `why` for several workloads and pods, none of which is named.
	WhyAll(*Session) error
	// ValidateApplication checks files together, and returns their names.
	ValidateApplication(*Session, *ManifestRequest, manifest.Options) (files []string, warnings manifest.Problems, err error)
	// StartNew carries out StartOneCommand for a pod that is described on stdin.
	StartNew(s *Session, target string) error
	// RunWorkload is `run` for a manifest that has turned out to be a workload's.
	RunWorkload(*Session, *RunRequest, *stage0.Run, *Compiled) (code int, err error)
	// Start brings back a pod or workload that is down, which is named as for StartOneCommand.
	Start(s *Session, target string) error
	Resume(*Session) error
	// StartOne carries out StartOneCommand.
	StartOne(s *Session, target string, resuming bool) error
	// Control makes this process the controller of a namespace.
	Control(root, namespace string) error
}

// Workloads knows the workloads under a state root.
type Workloads interface {
	// Find returns nil if no workload has that key.
	Find(s *Session, key string) Workload
	// List, Summarize and Collect are for the session's namespace, or else for all.
	List(*Session) ([]Workload, error)
	// Summarize returns what `ps` shows of them, as JSON objects and as a table.
	Summarize(*Session) (objects []json.RawMessage, table string, err error)
	// Collect removes those that have ended, and returns their names.
	Collect(*Session) ([]string, error)

	// FreeName removes an ended workload, so that a pod can have its name. It refuses if the workload is running.
	FreeName(s *Session, root, name string) error
	// HeldImages returns words for the workload or saved pod that holds each image, by the image's id.
	HeldImages(root string) (map[string]string, error)
	ClaimUses(root string) []pods.ClaimUse
	// IsOutput reports whether a workload writes its result or events to the file.
	IsOutput(root, file string) bool
}

// A Workload is the target of a command. Its methods print to the session that found it.
type Workload interface {
	// Name is the workload's key, as are those of its pods.
	Name() string
	Identity() manifest.Identity
	// Kind is "" if the workload's record cannot be read.
	Kind() string
	Ended() bool
	Pods() []string
	LivePods() []string

	Status() error
	Why() error
	Wait(*WaitRequest) error
	// Logs and Signal are for the named app of each pod, or with "" for the whole of each.
	Logs(request *LogsRequest, app string) error
	Signal(signal, app string) error
	Events(*HistoryRequest) error
	// Stop gives each pod the grace period of its manifest, if grace is nil.
	Stop(grace *time.Duration) error
	Remove(force bool) error
	// StartJob is for a CronJob.
	StartJob() error

	// With follow, Scale, Undo, Restart and SetPaused wait for the end of the rollout that they start.
	Scale(replicas int, follow bool) error
	Undo(revision int, follow bool) error
	Restart(follow bool) error
	SetPaused(paused, follow bool) error
	FollowRollout(deadline time.Time) error
	History() error
}

// noWorkloads stands in for Workloads in the core, which hands over wherever a workload would matter.
type noWorkloads struct{}

func (noWorkloads) Find(*Session, string) Workload                        { return nil }
func (noWorkloads) List(*Session) ([]Workload, error)                     { return nil, nil }
func (noWorkloads) Summarize(*Session) ([]json.RawMessage, string, error) { return nil, "", nil }
func (noWorkloads) Collect(*Session) ([]string, error)                    { return nil, nil }
func (noWorkloads) FreeName(*Session, string, string) error               { return nil }
func (noWorkloads) HeldImages(string) (map[string]string, error)          { return nil, nil }
func (noWorkloads) ClaimUses(string) []pods.ClaimUse                      { return nil }
func (noWorkloads) IsOutput(string, string) bool                          { return false }
