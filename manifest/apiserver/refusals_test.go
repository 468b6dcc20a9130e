package apiserver_test

import (
	"regexp"
	"slices"

	"podinit/manifest"
)

// The lists in this file hold the errors that podinit may give for an object that the API server accepts. Each pattern
// is matched against "field: message". docs/reference/kubernetes.md lists them for users.

// refusedByName are the fields and values that podinit cannot honour.
var refusedByName = []string{
	`: is not supported`,
	`\.medium: "HugePages.*" is not one of`,
	`\.hostPort: needs the protocol TCP or UDP`,
}

// neverRuns are the pods that the server stores, but that a node cannot start or never finds ready.
var neverRuns = []string{
	`: there is no (ConfigMap|Secret|PersistentVolume) `,
	`\.key: \S+ has no key `,
	`\.key: .* is in the .binaryData. of`,
	`\.claimName: .* is not a valid name`,
	`\.containerName: there is no container `,
	`\.subPathExpr: the container has no value for`,
	`\.image: .* is not an image's name`,
	`: the value for .* is binary`,
	`: contains a NUL byte`,
	`\.(command|args)\[0\]: is empty`,
	`\.workingDir: .* must be an absolute path`,
	`\.medium: .* is not one of`,
	`\.limits\.memory: .* too little to start a process`,
	`\.cpu: must be .*at most a million cores`,
	`: "100E" is too large`,
	`\.runAsUser: runAsNonRoot needs a runAsUser other than 0`,
	`\.sysctls\[\d+\]\.name: .* would change the whole host`,
	`\.items\[\d+\]\.path: .* (must be a file's relative path|collides with another file)`,
	`(startupProbe|readinessProbe|postStart)\.\w+\.port: the app's .ports. has no port named`,
	`\.httpHeaders\[\d+\]\.value: must be one line`,
	`\.(mountPath|terminationMessagePath): cannot be /;`,
	`^spec\.activeDeadlineSeconds: must be more than 0`,
}

// guarded are the values that could harm the host or the pod's isolation, or that could be read in two ways.
var guarded = []string{
	`\.host: .* is outside the pod`,
	`\.hostIP: cannot be enforced on the host's network`,
	`: .* leads into /proc`,
	`: cannot replace /dev`,
	`\.capabilities\.drop\[\d+\]: .* is not a capability`,
	`^spec\.(replicas|parallelism): must be at most 1000 on one machine`,
	`^spec\.replicas: allows \d+ pods at once, but the claim \S+ is ReadWriteOncePod`,
	`\.dnsConfig\.options\[\d+\]\.(name|value): must be one word`,
	`: something else is already mounted at`,
	`\.path: ~ is not expanded`,
	// The server checks no hostIP, and reads 010 as ten where libc reads eight.
	`(\.hostIP: .*|: "010\.0\.0\.1") is not an IP address`,
}

// A refusal counts the errors that match one pattern.
type refusal struct {
	pattern *regexp.Regexp
	count   int
}

func refusals() (list []refusal) {
	for _, pattern := range slices.Concat(refusedByName, neverRuns, guarded) {
		list = append(list, refusal{pattern: regexp.MustCompile(pattern)})
	}
	return list
}

func (j *judge) isExplained(problem manifest.Problem) bool {
	for i := range j.refusals {
		if r := &j.refusals[i]; r.pattern.MatchString(problem.Field + ": " + problem.Message) {
			r.count++
			return true
		}
	}
	return false
}
