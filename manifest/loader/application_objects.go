package loader

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"podinit/internal/document"
	"podinit/manifest"
	"podinit/manifest/kubernetes"
)

// This file reads the objects of an application that stand for no pod.

// readOthers gives each object to its namespace. One that names none is in every namespace that the files use.
func (r *applicationReader) readOthers() {
	for _, o := range r.others {
		if o.Namespace != "" && !manifest.IsName(o.Namespace) {
			r.findings.Errorf(o.At.Field("metadata").Field("namespace"),
				"%q is not a valid name: use lower-case letters, digits and inner hyphens", o.Namespace)
		} else if o.Namespace != "" && len(r.members) == 0 {
			r.application(o.Namespace)
		}
	}
	used := slices.Sorted(maps.Keys(r.applications))
	if len(used) == 0 {
		used = []string{cmp.Or(r.Namespace, manifest.DefaultNamespace)}
	}
	seen := map[string]*kubernetes.Object{}
	for _, o := range r.others {
		namespaces := used
		if manifest.IsName(o.Namespace) {
			namespaces = []string{o.Namespace}
		}
		if !isKept(o) {
			app := r.application(namespaces[0])
			app.Ignored = append(app.Ignored, o.String())
			r.explainIgnored(o)
			continue
		}
		for _, namespace := range namespaces {
			key := namespace + "/" + o.String()
			if first := seen[key]; first != nil {
				r.checkRepeated(first, o)
			} else {
				seen[key] = o
				r.keep(r.application(namespace), o)
			}
		}
	}
}

// isKept reports whether a namespace stores objects of that kind.
func isKept(o *kubernetes.Object) bool {
	return o.IsUsable() || o.Kind == "NetworkPolicy" && strings.HasPrefix(o.APIVersion, "networking.k8s.io/")
}

// checkRepeated allows an object to be written twice in the same words, as when several files each bring it.
func (r *applicationReader) checkRepeated(first, second *kubernetes.Object) {
	if !bytes.Equal(first.At.Node.AppendJSON(nil), second.At.Node.AppendJSON(nil)) {
		r.findings.Errorf(second.At.Field("metadata").Field("name"), "%s is defined twice, here and at %s:%d; keep one",
			second, first.At.File(), first.At.Position().Line)
	}
}

// keep checks an object, and adds it to an application.
func (r *applicationReader) keep(app *manifest.Application, o *kubernetes.Object) {
	f := &document.Findings{File: o.At.File()}
	if name := o.At.Field("metadata").Field("name"); name.Text() == "" {
		f.Errorf(name, "is required")
	}
	app.Objects = append(app.Objects, o.Stored())
	switch o.Kind {
	case "Service":
		if service := r.ReadService(f, o, r.Lenient); service != nil {
			service.Namespace = app.Namespace
			app.Services = append(app.Services, service)
		}
	case "NetworkPolicy":
		if policy := r.ReadPolicy(f, o, r.Lenient); policy != nil {
			policy.Namespace = app.Namespace
			app.Policies = append(app.Policies, policy)
		}
	case "PersistentVolumeClaim":
		kubernetes.CheckStorage(f, o, r.Lenient)
		app.Claims = append(app.Claims, o.Name())
	}
	if !r.ForRemoval {
		r.findings.Add(f)
	}
}

// explainIgnored warns of an object whose absence the user would notice. The rest of Kubernetes' own kinds
// concern only a cluster: its accounts, its scheduler and its API.
func (r *applicationReader) explainIgnored(o *kubernetes.Object) {
	at := o.At.Field("kind")
	switch o.Kind {
	case "Namespace", "ServiceAccount", "Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding",
		"PodDisruptionBudget", "PriorityClass", "StorageClass", "IngressClass", "GatewayClass", "RuntimeClass",
		"CustomResourceDefinition", "PodSecurityPolicy", "Lease", "ServiceMonitor", "PodMonitor", "PrometheusRule":
	case "Ingress", "Gateway", "HTTPRoute", "GRPCRoute", "TCPRoute", "TLSRoute", "UDPRoute", "Route", "IngressRoute":
		r.findings.Warnf(at, "%s is not served, since podinit routes no requests by host or path; "+
			"publish the workload behind it with -p, as in `-p NAME=8080:80`", o)
	case "HorizontalPodAutoscaler":
		r.findings.Warnf(at, "%s does not scale %s beyond its minReplicas; `podinit scale` does", o, scaleTarget(o))
	case "LimitRange", "ResourceQuota", "VerticalPodAutoscaler":
		r.findings.Warnf(at, "%s is not enforced", o)
	case "Endpoints", "EndpointSlice":
		r.findings.Warnf(at, "%s is not used, since a Service leads only to the pods that it selects; "+
			"for a host outside, use `type: ExternalName`", o)
	default:
		r.explainUnknown(o)
	}
}

func (r *applicationReader) explainUnknown(o *kubernetes.Object) {
	known := []string{
		"Pod", "Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "Job", "CronJob",
		"Service", "NetworkPolicy", "ConfigMap", "Secret", "PersistentVolumeClaim", "PersistentVolume",
	}
	at := o.At.Field("kind")
	group, _, _ := strings.Cut(o.APIVersion, "/")
	isBuiltIn := !strings.Contains(group, ".") || strings.HasSuffix(group, ".k8s.io")
	report := r.findings.Errorf
	if r.Lenient || r.ForRemoval {
		report = r.findings.Warnf
	}
	switch meant := document.DidYouMean(o.Kind, known); {
	case isBuiltIn && slices.Contains(known, o.Kind):
		report(o.At.Field("apiVersion"), "%q is not a version of %s that podinit reads", o.APIVersion, o.Kind)
	case isBuiltIn && meant != "":
		report(at, "%q is not a kind%s", o.Kind, meant)
	default:
		r.findings.Warnf(at, "%s is ignored, since it needs a cluster or an operator to act on it", o)
	}
}

func scaleTarget(autoscaler *kubernetes.Object) string {
	return autoscaler.At.Field("spec").Field("scaleTargetRef").Field("name").Text()
}

// honourAutoscalers gives a workload that states no replicas the fewest that its autoscaler would allow.
func (r *applicationReader) honourAutoscalers() {
	for _, o := range r.others {
		least, err := strconv.Atoi(o.At.Field("spec").Field("minReplicas").Text())
		app := r.applications[cmp.Or(o.Namespace, manifest.DefaultNamespace)]
		if o.Kind != "HorizontalPodAutoscaler" || err != nil || app == nil {
			continue
		}
		least = min(max(least, 1), manifest.MaxPods)
		for _, w := range app.Workloads {
			switch {
			case w.Name != scaleTarget(o) || w.At().Field("spec").Field("replicas").Written():
			case w.Deployment != nil:
				w.Deployment.Replicas = least
			case w.StatefulSet != nil:
				w.StatefulSet.Replicas = least
			}
		}
	}
}
