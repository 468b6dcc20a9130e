package manifest

// Probe checks an app again and again. It has exactly one handler.
type Probe struct {
	Exec      *ExecAction      `json:"exec,omitempty"`
	HTTPGet   *HTTPGetAction   `json:"httpGet,omitempty"`
	TCPSocket *TCPSocketAction `json:"tcpSocket,omitempty"`
	GRPC      *GRPCAction      `json:"grpc,omitempty"`

	InitialDelaySeconds           Seconds  `json:"initialDelaySeconds,omitempty"`
	PeriodSeconds                 Seconds  `json:"periodSeconds"`
	TimeoutSeconds                Seconds  `json:"timeoutSeconds"`
	SuccessThreshold              int      `json:"successThreshold"`
	FailureThreshold              int      `json:"failureThreshold"`
	TerminationGracePeriodSeconds *Seconds `json:"terminationGracePeriodSeconds,omitempty"`

	// For StartPeriodSeconds from a run's start, and until it is first ready, a failed readiness probe is not counted,
	// and is repeated within StartIntervalSeconds.
	StartPeriodSeconds   Seconds `json:"startPeriodSeconds,omitempty"`
	StartIntervalSeconds Seconds `json:"startIntervalSeconds,omitempty"`
}

// Lifecycle holds what happens around each run of an app.
type Lifecycle struct {
	PreStart   *Hook  `json:"preStart,omitempty"`
	PostStart  *Hook  `json:"postStart,omitempty"`
	PreStop    *Hook  `json:"preStop,omitempty"`
	PostStop   *Hook  `json:"postStop,omitempty"`
	StopSignal Signal `json:"stopSignal,omitempty"`
}

// Hook runs once at a point of an app's life. It has exactly one handler.
type Hook struct {
	Exec    *ExecAction    `json:"exec,omitempty"`
	HTTPGet *HTTPGetAction `json:"httpGet,omitempty"`
	Sleep   *SleepAction   `json:"sleep,omitempty"`
}

// ExecAction runs a command under the app's own confinement.
type ExecAction struct {
	Command []string `json:"command"`
}

// HTTPGetAction requests a path from an address of the pod.
type HTTPGetAction struct {
	Host        string       `json:"host,omitempty"`
	Port        PortRef      `json:"port"`
	Path        string       `json:"path,omitempty"`
	Scheme      Scheme       `json:"scheme,omitempty"`
	HTTPHeaders []HTTPHeader `json:"httpHeaders,omitempty"`
}

// HTTPHeader is one request header.
type HTTPHeader struct {
	Name  string  `json:"name"`
	Value Literal `json:"value"`
}

// TCPSocketAction connects to an address of the pod.
type TCPSocketAction struct {
	Host string  `json:"host,omitempty"`
	Port PortRef `json:"port"`
}

// GRPCAction calls grpc.health.v1.Health/Check.
type GRPCAction struct {
	Port    PortRef `json:"port"`
	Service string  `json:"service,omitempty"`
}

// SleepAction waits.
type SleepAction struct {
	Seconds Seconds `json:"seconds"`
}

// PortRef is a port's number or its name in App.Ports. Loading leaves numbers only.
type PortRef string

// ProbeKind tells an app's three probes apart.
type ProbeKind int

// The kinds of probe.
const (
	Startup ProbeKind = iota
	Readiness
	Liveness
)

func (k ProbeKind) String() string { return [...]string{"startup", "readiness", "liveness"}[k] }

// Probe returns the app's probe of that kind, or nil.
func (a *App) Probe(k ProbeKind) *Probe {
	return [...]*Probe{a.StartupProbe, a.ReadinessProbe, a.LivenessProbe}[k]
}

// HookKind tells an app's four hooks apart.
type HookKind int

// The kinds of hook.
const (
	PreStart HookKind = iota
	PostStart
	PreStop
	PostStop
)

func (k HookKind) String() string {
	return [...]string{"preStart", "postStart", "preStop", "postStop"}[k]
}

// Hook returns the app's hook of that kind, or nil.
func (a *App) Hook(k HookKind) *Hook {
	l := &a.Lifecycle
	return [...]*Hook{l.PreStart, l.PostStart, l.PreStop, l.PostStop}[k]
}
