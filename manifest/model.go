// Package manifest holds the model of a pod and of a workload, with its defaults and its checks. The model is also the
// native format. Package loader reads a manifest of any format, with a package below this one for each of the others.
// It returns a pod that is valid and has every default filled in, less those that UseImages takes from images; the
// packages that run pods rely on both.
//
// A field tagged `decode:"internal"` travels in the pod's JSON, but no
// manifest may set it.
package manifest

import "podinit/internal/document"

// Pod is a set of apps that share namespaces, volumes and a fate.
type Pod struct {
	Version     int               `json:"version"`
	Name        string            `json:"name"`
	Namespace   string            `json:"namespace"`
	UID         string            `json:"uid,omitempty" decode:"internal"`
	Dialect     Dialect           `json:"dialect,omitempty"`
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`

	ExitPolicy    ExitPolicy    `json:"exitPolicy"`
	ExecPolicy    ExecPolicy    `json:"execPolicy,omitempty"`
	RestartPolicy RestartPolicy `json:"restartPolicy,omitempty"`
	MaxRestarts   *int          `json:"maxRestarts,omitempty" also:"maxRestartTimes,maxRestartTimesOnFailure"`
	WithinSeconds *Seconds      `json:"withinSeconds,omitempty"`
	Backoff       *Backoff      `json:"backoff,omitempty"`
	HoldOnFailure bool          `json:"holdOnFailure,omitempty"`

	TerminationGracePeriodSeconds *Seconds `json:"terminationGracePeriodSeconds,omitempty"`
	ActiveDeadlineSeconds         *Seconds `json:"activeDeadlineSeconds,omitempty"`

	Hostname    string      `json:"hostname,omitempty"`
	HostNetwork bool        `json:"hostNetwork,omitempty"`
	HostIPC     bool        `json:"hostIPC,omitempty"`
	HostUsers   *bool       `json:"hostUsers,omitempty"`
	HostAliases []HostAlias `json:"hostAliases,omitempty"`
	DNSPolicy   DNSPolicy   `json:"dnsPolicy,omitempty"`
	DNSConfig   *DNSConfig  `json:"dnsConfig,omitempty"`
	// ShareProcessNamespace is nil in a native pod that does not state it. Each app
	// then has a pid namespace and an init of its own.
	ShareProcessNamespace *bool              `json:"shareProcessNamespace,omitempty"`
	SecurityContext       PodSecurityContext `json:"securityContext,omitzero"`
	Resources             Resources          `json:"resources,omitzero"`
	Volumes               []Volume           `json:"volumes,omitempty"`

	Apps   []*App   `json:"apps"`
	Groups []*Group `json:"groups,omitempty"`
	// Include and EnvFile are empty after loading, which moves what they give to the lists and to the apps.
	Include []string       `json:"include,omitempty"`
	EnvFile EnvFiles       `json:"envFile,omitempty"`
	OnEvent []EventHandler `json:"onEvent,omitempty"`

	// AppcManifest is the pod manifest as appc's metadata service serves it.
	AppcManifest []byte `json:"appcManifest,omitempty" decode:"internal"`
	// Allowance is set by the controller of a Job.
	Allowance *Allowance `json:"allowance,omitempty" decode:"internal"`
	// Engine is set by UnderEngine.
	Engine *Engine `json:"engine,omitempty" decode:"internal"`
	// Attachments say where the pod is on its namespace's network. With none, it is on DefaultNetwork.
	Attachments []Attachment `json:"attachments,omitempty" decode:"internal"`
	// Subdomain, if a headless Service has that name, gives the pod the name HOSTNAME.SUBDOMAIN on that network.
	Subdomain string `json:"subdomain,omitempty" decode:"internal"`
	// NoServiceLinks keeps the variables that name the namespace's Services from a Kubernetes pod.
	NoServiceLinks bool `json:"noServiceLinks,omitempty" decode:"internal"`
	// Container is set in the pod of a Compose service.
	Container *Container `json:"container,omitempty" decode:"internal"`
	// Irrelevant lists the written fields that mean nothing on one machine.
	Irrelevant []string `json:"-" decode:"internal"`
	// Network is set by Joined.
	Network Network `json:"-" decode:"internal"`

	at          document.Place
	workload    *Workload
	statedGrace statedGrace
	// sharedEnvFiles is EnvFile as it was written.
	sharedEnvFiles EnvFiles
	needed         []NeededVariable
	commandApp     string
	lacksZone      bool
	// withImages reads an appc pod again, with what its images say of its apps.
	withImages func(*document.Findings, map[string]*Image) *Pod
}

// App is one program of a pod.
type App struct {
	Name  string   `json:"name"`
	Role  Role     `json:"role"`
	After []string `json:"after,omitempty"`

	// After loading, no app is left that is not Enabled, and each copy that Replicas asks for is an app.
	Enabled  *bool    `json:"enabled,omitempty"`
	Profiles []string `json:"profiles,omitempty"`
	Replicas *int     `json:"replicas,omitempty"`
	// ReplicaOf is the name that the manifest gives to all the copies.
	ReplicaOf string `json:"replicaOf,omitempty" decode:"internal"`
	// Dormant says that only a request starts the app. IsRunner says that only an EventHandler does.
	Dormant  bool `json:"dormant,omitempty" decode:"internal"`
	IsRunner bool `json:"isRunner,omitempty" decode:"internal"`

	Schedule string `json:"schedule,omitempty"`
	TimeZone string `json:"timeZone,omitempty"`
	// Zone is the one in which Schedule is read.
	Zone []ZonePeriod `json:"zone,omitempty" decode:"internal"`

	EnvFile EnvFiles `json:"envFile,omitempty"`
	// Inherited are the variables of podinit's environment that $(NAME) and `default` use.
	Inherited map[string]string `json:"inherited,omitempty" decode:"internal"`
	Umask     *Umask            `json:"umask,omitempty"`

	Annotations map[string]string `json:"annotations,omitempty"`

	Image           string     `json:"image,omitempty"`
	ImagePullPolicy PullPolicy `json:"imagePullPolicy,omitempty"`
	// Resolved is what Image names, once UseImages has been called.
	Resolved *Image `json:"resolved,omitempty" decode:"internal"`
	// Bundle is empty after loading, which compiles it to the other fields.
	Bundle string `json:"bundle,omitempty"`

	// With neither Rootfs nor Image, the app sees the filesystem podinit runs in.
	Rootfs           string        `json:"rootfs,omitempty"`
	Command          []string      `json:"command,omitempty"`
	Args             []string      `json:"args,omitempty"`
	Env              Env           `json:"env,omitempty"`
	WorkingDir       string        `json:"workingDir,omitempty"`
	CreateWorkingDir bool          `json:"createWorkingDir,omitempty"`
	Ports            []Port        `json:"ports,omitempty"`
	VolumeMounts     []VolumeMount `json:"volumeMounts,omitempty"`
	Devices          []Device      `json:"devices,omitempty"`

	Resources       Resources         `json:"resources,omitzero"`
	Rlimits         map[string]Rlimit `json:"rlimits,omitempty"`
	OOMScoreAdj     *int              `json:"oomScoreAdj,omitempty" decode:"signed"`
	SecurityContext SecurityContext   `json:"securityContext,omitzero"`

	// After loading, OnExit is the answer to a success and OnFailure to a failure.
	OnExit             Reaction      `json:"onExit,omitempty"`
	OnFailure          Reaction      `json:"onFailure,omitempty"`
	ExecPolicy         ExecPolicy    `json:"execPolicy,omitempty"`
	RestartPolicy      RestartPolicy `json:"restartPolicy,omitempty"`
	RestartPolicyRules []RestartRule `json:"restartPolicyRules,omitempty"`
	MaxRestarts        *int          `json:"maxRestarts,omitempty" also:"maxRestartTimes,maxRestartTimesOnFailure"`
	WithinSeconds      *Seconds      `json:"withinSeconds,omitempty"`
	Backoff            *Backoff      `json:"backoff,omitempty"`
	Significant        bool          `json:"significant,omitempty"`

	StartupProbe   *Probe    `json:"startupProbe,omitempty"`
	ReadinessProbe *Probe    `json:"readinessProbe,omitempty"`
	LivenessProbe  *Probe    `json:"livenessProbe,omitempty"`
	Lifecycle      Lifecycle `json:"lifecycle,omitzero"`
	// ImageHealthCheck, if false, keeps the image's HEALTHCHECK from standing in for a readiness probe.
	ImageHealthCheck *bool `json:"imageHealthCheck,omitempty"`

	TerminationGracePeriodSeconds *Seconds      `json:"terminationGracePeriodSeconds,omitempty"`
	TerminationMessagePath        string        `json:"terminationMessagePath,omitempty"`
	TerminationMessagePolicy      MessagePolicy `json:"terminationMessagePolicy,omitempty"`

	at document.Place
	// stopSignalProvisional says that the image may still replace the default.
	stopSignalProvisional bool
	// filledIn are the references that were expanded as the app was decoded.
	filledIn []string
}

// Group is an OTP supervisor over apps and other groups.
type Group struct {
	Name          string        `json:"name"`
	Members       Members       `json:"members"`
	Strategy      Strategy      `json:"strategy" also:"restart_strategy"`
	MaxRestarts   *int          `json:"maxRestarts,omitempty" also:"max_restarts"`
	WithinSeconds *Seconds      `json:"withinSeconds,omitempty" also:"max_time"`
	Backoff       *Backoff      `json:"backoff,omitempty"`
	AutoShutdown  AutoShutdown  `json:"autoShutdown" also:"auto_shutdown"`
	RestartPolicy RestartPolicy `json:"restartPolicy,omitempty"`
	Significant   bool          `json:"significant,omitempty"`

	at document.Place
}

// Members names a group's apps and groups in start order. Those that a
// manifest writes in place are moved to Pod.Apps and Pod.Groups.
type Members []string

// Backoff spaces out restarts: the first is immediate, the next waits
// InitialSeconds, and the wait then doubles up to MaxSeconds.
type Backoff struct {
	InitialSeconds *Seconds `json:"initialSeconds,omitempty"`
	MaxSeconds     *Seconds `json:"maxSeconds,omitempty"`
	ResetSeconds   *Seconds `json:"resetSeconds,omitempty"`
}

// RestartRule restarts on chosen exit codes, ahead of every other setting.
type RestartRule struct {
	Action    RuleAction `json:"action"`
	ExitCodes ExitCodes  `json:"exitCodes"`
}

// ExitCodes is a set of exit codes, or its complement.
type ExitCodes struct {
	Operator Operator `json:"operator"`
	Values   []int    `json:"values" decode:"signed"`
}

// Temporary reports whether the app is OTP's temporary child, which a
// sibling's restart drops.
func (a *App) Temporary() bool {
	return a.RestartPolicy == Never || (a.OnExit == Nothing && a.OnFailure == Nothing)
}

// SpecAnnotation holds podinit's own fields in a file that other tools must
// still accept.
const SpecAnnotation = "podinit/spec"
