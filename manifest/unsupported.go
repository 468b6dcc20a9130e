package manifest

import (
	"reflect"
	"slices"
	"strings"
)

// UnsupportedMark is a pseudo-field that records that a map held an
// unsupported field, which may stand in for a required one.
const UnsupportedMark = "(unsupported)"

// unsupportedField knows the Kubernetes fields that podinit cannot honour, so
// that they are refused by name and not called misspelt.
func unsupportedField(t reflect.Type, name string) (advice string, known bool) {
	refused := []struct {
		in            reflect.Type
		names, advice string
	}{
		{reflect.TypeFor[Pod](), "initContainers", "; give an app `role: init`"},
		{reflect.TypeFor[Pod](), "hostPID hostUsers subdomain setHostnameAsFQDN " +
			"nodeName nodeSelector affinity tolerations serviceAccountName automountServiceAccountToken " +
			"imagePullSecrets priority priorityClassName runtimeClassName schedulerName enableServiceLinks readinessGates " +
			"ephemeralContainers os overhead preemptionPolicy resourceClaims schedulingGates serviceAccount topologySpreadConstraints", ""},
		{reflect.TypeFor[App](), "envFrom", "; list the variables in `env`"},
		{reflect.TypeFor[App](), "stdin stdinOnce tty volumeDevices resizePolicy", ""},
		{reflect.TypeFor[EnvVar](), "valueFrom", "; write the text in `value`"},
		{
			reflect.TypeFor[Volume](),
			"configMap secret projected downwardAPI ephemeral csi nfs image",
			"; use `files`, `emptyDir`, `hostPath` or `persistentVolumeClaim`",
		},
		{reflect.TypeFor[VolumeMount](), "mountPropagation subPathExpr recursiveReadOnly", ""},
		{reflect.TypeFor[Resources](), "claims", ""},
		{reflect.TypeFor[ResourceList](), "ephemeral-storage hugepages-2Mi hugepages-1Gi", ""},
		{
			reflect.TypeFor[PodSecurityContext](),
			"seLinuxOptions seLinuxChangePolicy appArmorProfile fsGroupChangePolicy windowsOptions",
			"",
		},
		{reflect.TypeFor[SecurityContext](), "seLinuxOptions appArmorProfile procMount windowsOptions", ""},
		{reflect.TypeFor[Hook](), "tcpSocket", "; a hook is `exec`, `httpGet` or `sleep`"},
	}
	for _, r := range refused {
		if r.in == t && slices.Contains(strings.Fields(r.names), name) {
			return r.advice, true
		}
	}
	return "", false
}
