package manifest

import (
	"reflect"
	"slices"
	"strings"
)

// UnsupportedMark is a pseudo-field that records that a map held an
// unsupported field, which may stand in for a required one.
const UnsupportedMark = "(unsupported)"

// refusedFields lists, by the model's type, the Kubernetes fields that podinit cannot honour.
var refusedFields = []struct{ in, names, advice string }{
	{"Pod", "initContainers", "; give an app `role: init`"},
	{"Pod", "hostPID subdomain setHostnameAsFQDN nodeName nodeSelector affinity tolerations " +
		"serviceAccountName automountServiceAccountToken imagePullSecrets priority priorityClassName " +
		"runtimeClassName schedulerName enableServiceLinks readinessGates ephemeralContainers os overhead " +
		"preemptionPolicy resourceClaims schedulingGates serviceAccount topologySpreadConstraints", ""},
	{"App", "envFrom", "; list the variables in `env`"},
	{"App", "stdin stdinOnce tty volumeDevices resizePolicy", ""},
	{"EnvVar", "valueFrom", "; write the text in `value`"},
	{"Volume", "configMap secret projected downwardAPI ephemeral csi nfs image",
		"; use `files`, `emptyDir`, `hostPath` or `persistentVolumeClaim`"},
	{"VolumeMount", "mountPropagation subPathExpr recursiveReadOnly", ""},
	{"Resources", "claims", ""},
	{"ResourceList", "ephemeral-storage hugepages-2Mi hugepages-1Gi", ""},
	{"PodSecurityContext", "seLinuxChangePolicy windowsOptions", ""},
	{"SecurityContext", "procMount windowsOptions", ""},
	{"Hook", "tcpSocket", "; a hook is `exec`, `httpGet` or `sleep`"},
}

// unsupportedField recognises a Kubernetes field that t lacks, so that it is refused by name and not called misspelt.
func unsupportedField(t reflect.Type, name string) (advice string, known bool) {
	for _, r := range refusedFields {
		if r.in == t.Name() && slices.Contains(strings.Fields(r.names), name) {
			return r.advice, true
		}
	}
	return "", false
}
