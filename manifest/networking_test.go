package manifest_test

import (
	"strings"
	"testing"

	"podinit/internal/document"
	"podinit/manifest"
	"podinit/manifest/internal/format"
	"podinit/manifest/kubernetes"
	"podinit/manifest/workloads"
)

// readNetworking returns the JSON of a Service or a NetworkPolicy with that spec, or else its fields that are wrong.
func readNetworking(t *testing.T, kind, spec string, lenient bool) string {
	t.Helper()
	version := map[string]string{"Service": "v1", "NetworkPolicy": "networking.k8s.io/v1"}[kind]
	text := "{apiVersion: " + version + ", kind: " + kind + ", metadata: {name: a}, spec: " + spec + "}"
	o := kubernetes.ReadFile(format.Parse(manifest.Source{File: "a.yaml", Text: []byte(text)}), lenient).Objects[0]
	f := &document.Findings{File: "a.yaml"}
	var read string
	if kind == "Service" {
		read = toJSON(t, workloads.ReadService(f, o, lenient))
	} else {
		read = toJSON(t, workloads.ReadNetworkPolicy(f, o, lenient))
	}
	if len(f.Errors) == 0 {
		read = strings.Join(strings.Fields(strings.ReplaceAll(read, `"`, "")), "")
		return strings.TrimSuffix(strings.TrimPrefix(read, "{name:a,namespace:default,"), "}")
	}
	var fields []string
	for _, problem := range f.Errors.Sorted() {
		fields = append(fields, strings.TrimPrefix(problem.Field, "spec."))
	}
	return "wrong: " + strings.Join(fields, " ")
}

func TestServicesAreRead(t *testing.T) {
	for spec, want := range map[string]string{
		"{selector: {a: b}, ports: [{port: 80, targetPort: 0}]}": "type:ClusterIP,selector:{a:b}," +
			"ports:[{protocol:TCP,port:80,targetPort:80}]",
		"{clusterIP: None, publishNotReadyAddresses: true}": "type:ClusterIP,headless:true,publishNotReadyAddresses:true",
		"{clusterIP: None, sessionAffinity: ClientIP}":      "type:ClusterIP,headless:true,affinitySeconds:10800",
		"{type: ExternalName, externalName: db.example.}":   "type:ExternalName,externalName:db.example.",
		"{type: ExternalName, externalName: 'http://db'}":   "wrong: externalName",
		"{type: NodePort, clusterIP: None}":                 "wrong: clusterIP",
		"{selector: {a: b}}":                                "wrong: ports",
		"{ports: [{port: 80}, {port: 80, targetPort: 81}]}": "wrong: ports[1].port",
		"{ports: [{name: a, port: 1}, {name: a, port: 2}]}": "wrong: ports[1].name",
	} {
		if got := readNetworking(t, "Service", spec, false); got != want {
			t.Errorf("%s\ngot  %s\nwant %s", spec, got, want)
		}
	}
}

// Even with --lenient, no slip may leave a policy that allows more.
func TestNetworkPoliciesAreRead(t *testing.T) {
	for spec, want := range map[string]string{
		"{podSelector: {}}":               "limitsIngress:true,optional:true",
		"{egress: [{}]}":                  "limitsIngress:true,limitsEgress:true,egress:[{}],optional:true",
		"{policyTypes: [Egress]}":         "limitsEgress:true,optional:true",
		"{policyTypes: [egres]}":          "wrong: policyTypes[0]",
		"{ingress: [{form: []}]}":         "wrong: ingress[0].form",
		"{ingress: [{from: [{}]}]}":       "wrong: ingress[0].from[0]",
		"{podSelector: {app: db}}":        "wrong: podSelector.app",
		"{ingress: [{ports: [5432]}]}":    "wrong: ingress[0].ports[0]",
		"{egress: [{to: {ipBlock: {}}}]}": "wrong: egress[0].to",
		"{ingress: [{from: [{podSelector: {}}], ports: [{port: sql}]}]}": "limitsIngress:true," +
			"ingress:[{peers:[{podSelector:{}}],ports:[{protocol:TCP,port:sql}]}],optional:true",
		"{ingress: [{ports: [{port: sql, endPort: 9}, {port: 9, endPort: 8}, {port: 0}]}]}": "wrong: " +
			"ingress[0].ports[0].endPort ingress[0].ports[1].endPort ingress[0].ports[2].port",
		"{egress: [{to: [{ipBlock: {cidr: 10.0.0.1}}, {ipBlock: {cidr: 10.0.0.0/8, except: [11.0.0.0/16]}}]}]}": "wrong: " +
			"egress[0].to[0].ipBlock.cidr egress[0].to[1].ipBlock.except[0]",
	} {
		if got := readNetworking(t, "NetworkPolicy", spec, true); got != want {
			t.Errorf("%s\ngot  %s\nwant %s", spec, got, want)
		}
	}
}
