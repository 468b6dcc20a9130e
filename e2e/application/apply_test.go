package application

import (
	"encoding/json"
	"strings"
	"testing"

	"podinit/internal/podtest"
)

func TestAFolderIsAppliedAndOnlyWhatChangesIsRestarted(t *testing.T) {
	l := newLab(t)
	l.put("app/web.yaml", deployment("web", usesSettings), service("web", "ports: [{port: 80}]"))
	l.put("app/rest.yml", deployment("db", ""), job("migrate", "true", usesSettings), pod("lone", ""))
	l.put("app/settings.yaml", configMap("settings", "one"))
	l.put("app/native.yaml", nativePod("native", "IDLE"))
	l.put("app/empty.yaml", "# A template has left nothing here.")
	l.put("app/.#web.yaml", "an editor's: [")
	l.put("app/README.md", "Not a manifest")
	l.Contains(l.apply(0, "app", "--dry-run"), "deployment/web would be created\n", "pod/native would be created\n")
	l.Equal(l.stored(), "")

	l.Contains(l.apply(0, "app", "--wait"), "configmap/settings created\n", "service/web created\n",
		"deployment/web created\n", "job/migrate created\n", "pod/lone created\n", "pod/native created\n",
		"deployment db is available", "pod lone is ready")
	again := l.apply(0, "app", "--wait")
	l.Contains(again, "deployment/web unchanged\n", "pod/lone unchanged\n", "pod/native unchanged\n")
	l.lacks(again, "created", "configured", "restarted")

	// The Job has run its course, and is no reason to refuse the change.
	l.put("app/settings.yaml", configMap("settings", "two"))
	l.put("app/rest.yml", strings.Replace(deployment("db", ""), "spec:\n", "spec:\n  minReadySeconds: 1\n", 1),
		job("migrate", "true", usesSettings), pod("lone", "env: [{name: NOTE, value: new}]"))
	dry := l.apply(0, "app", "--dry-run")
	l.Contains(dry, "deployment/web would be restarted: configmap/settings data.NOTE\n",
		"deployment/db would be configured: spec.minReadySeconds\n", "job/migrate unchanged\n", "pod/lone would be")
	l.lacks(dry, "two")
	l.Equal(l.generation("web"), "1")
	l.Contains(l.apply(0, "app", "--wait"), "deployment/web configured: revision 2\n")
	l.starts("web", "one", "two")
	l.starts("lone", "", "new")
	l.starts("migrate", "one")
	l.starts("db", "")
	l.starts("native", "")

	l.put("app/rest.yml", job("migrate", "false", usesSettings))
	l.Contains(l.apply(125, "app"), "app/rest.yml:6:3: spec.template: cannot change")
	l.Contains(l.Do(0, "down", "app"), "deployment/db removed\n", "pod/lone removed\n", "configmap/settings removed\n")
	l.Equal(l.stored(), "")
	l.Equal(strings.Join(l.Remains(), " "), "")
	l.Contains(l.Do(0, "down", "app"), "there is nothing to remove")
}

func TestAnObjectAppliedAloneRollsWhatUsesIt(t *testing.T) {
	l := newLab(t)
	l.put("keys.yaml", secret("keys", "hunter1"))
	l.put("web.yaml", deployment("web", usesKeys), pod("lone", usesKeys), job("long", "IDLE", usesKeys),
		deployment("other", "envFrom: [{configMapRef: {name: settings, optional: true}}]"))
	l.Contains(l.apply(125, "web.yaml"), `there is no Secret "keys"`)
	l.Equal(l.Do(0, "apply", "keys.yaml"), "secret/keys created\n")
	l.apply(0, "web.yaml")
	l.Do(0, "scale", "web", "2", "--wait")
	l.starts("lone", "hunter1")
	l.starts("other", "")

	l.put("keys.yaml", secret("keys", "hunter2"))
	rolled := l.Do(0, "apply", "keys.yaml", "--wait")
	l.Contains(rolled, "secret/keys configured\n", "deployment/web configured: revision 2\n", "pod/lone ")
	l.lacks(rolled, "other", "long", "hunter")
	l.starts("web", "hunter1", "hunter1", "hunter2", "hunter2")
	l.starts("lone", "hunter1", "hunter2")
	l.Equal(l.Do(0, "apply", "keys.yaml"), "secret/keys unchanged\n")
	l.lacks(l.apply(0, "web.yaml"), "configured", "restarted")
	l.starts("long", "hunter1")

	l.put("settings.yaml", configMap("settings", "late"))
	l.Contains(l.Do(0, "apply", "settings.yaml"), "deployment/other configured: revision 2\n")
	l.starts("other", "", "late")
	l.Equal(l.Do(0, "apply", "keys.yaml", "-n", "elsewhere"), "secret/keys.elsewhere created\n")
}

func TestAnObjectThatWouldBreakItsUserIsRefused(t *testing.T) {
	l := newLab(t)
	l.put("settings.yaml", configMap("settings", "one"))
	l.put("web.yaml", deployment("web", "env: [{name: NOTE, valueFrom: {configMapKeyRef: {name: settings, key: NOTE}}}]"))
	l.apply(0, "web.yaml", "settings.yaml")
	l.put("settings.yaml", strings.Replace(configMap("settings", "two"), "NOTE", "OTHER", 1))
	l.Contains(l.Do(125, "apply", "settings.yaml"), "web.yaml (as applied):11:", "deployment/web would break")
	l.Equal(l.apply(0, "web.yaml"), "deployment/web unchanged\n")
}

func TestOneBadObjectRefusesAll(t *testing.T) {
	l := newLab(t)
	l.put("app/a.yaml", deployment("web", usesSettings), configMap("settings", "one"))
	l.apply(0, "app")
	record := l.Read("state/applications/default.json")
	l.put("app/a.yaml", deployment("web", usesSettings), configMap("settings", "two"), deployment("new", ""))
	refused := func(flags []string, documents []string, parts ...string) {
		l.put("app/b.yaml", documents...)
		l.Contains(l.Do(125, append([]string{"apply", "app"}, flags...)...), parts...)
		l.Equal(l.stored()+" "+l.generation("web"), "web 1")
		l.Equal(l.Read("state/applications/default.json"), record)
	}
	mapped := []string{"--image", "base:1=./fs"}
	refused(mapped, []string{deployment("x", "imag: a"), deployment("y", usesKeys), service("z", "ports: [{port: 0}]")},
		"app/b.yaml:11:5: spec.template.spec.containers[0].imag:", `app/b.yaml:23:`, "app/b.yaml:28:")
	refused(mapped, []string{strings.Replace(deployment("x", ""), "kind: Deployment", "kind: Deploymnet", 1)},
		"app/b.yaml:2:7: kind:", "did you mean `Deployment`?")
	refused(mapped, []string{pod("web", ""), configMap("settings", "three")},
		"web is also the name of the pod or workload at app/a.yaml:3", "ConfigMap/settings is defined twice")

	absent := func(name string) string {
		return strings.Replace(deployment(name, "imagePullPolicy: Never"), "base:1", name+":1", 1)
	}
	listener, port := l.listen()
	defer func() { _ = listener.Close() }()
	refused(mapped, []string{absent("x"), absent("y"), service("new", "type: LoadBalancer, ports: [{port: "+port+"}]")},
		"app/b.yaml:8:", "image x:1 is not in the store", "app/b.yaml:20:", "image y:1 is not in the store",
		"app/b.yaml:28:", "spec.ports[0].port: deployment/new: host port "+port+"/tcp is in use")
	hostPort := "ports: [{containerPort: 80, hostPort: " + l.freePort() + "}]"
	refused(mapped, []string{deployment("x", hostPort), pod("y", hostPort)}, "hostPort: pod/y:", "also wanted by deployment/x")
	refused(mapped, []string{withClaim(deployment("x", ""), "data"), withClaim(pod("y", ""), "data")},
		"claimName: pod/y: claim data is being written by deployment/x")
	refused(append(mapped, "-p", "8080:80"), []string{deployment("x", "")}, "no pod or workload declares port 80")
	refused(append(mapped, "--name", "one"), []string{deployment("x", "")}, "--name is for one pod or workload")
	l.starts("web", "one")
}

func TestAWorkloadThatNeverGetsReadyIsNamedAndTheOthersGoOn(t *testing.T) {
	l := newLab(t)
	broken := strings.Replace(deployment("broken", ""), "touch /ready", "echo no such table; exit 3", 1)
	l.put("app/all.yaml", deployment("web", ""), job("fails", "exit 7", ""),
		strings.Replace(broken, "spec:\n", "spec:\n  progressDeadlineSeconds: 3\n", 1))
	l.Contains(l.apply(1, "app", "--wait"), "deployment web is available", "main last wrote: no such table",
		"2 of 3 did not get ready: deployment/broken, job/fails")
	why := l.Do(0, "why")
	l.Contains(why, "deployment broken", "no such table", "job fails")
	l.lacks(why, "deployment web")

	l.put("app/all.yaml", deployment("web", ""), strings.Replace(deployment("slow", ""), "touch /ready", "true", 1))
	l.Contains(l.apply(124, "app", "--wait-timeout", "1s"), "deployment slow is progressing", "did not get ready")
}

func TestDroppedFlagsAndIgnoredKindsAreNamed(t *testing.T) {
	l := newLab(t)
	other := func(apiVersion, kind, spec string) string {
		return "{apiVersion: " + apiVersion + ", kind: " + kind + ", metadata: {name: x}, spec: {" + spec + "}}"
	}
	l.put("app/all.yaml", deployment("web", ""), other("v1", "ServiceAccount", ""),
		other("networking.k8s.io/v1", "Ingress", ""), other("example.org/v1", "Widget", ""),
		other("autoscaling/v2", "HorizontalPodAutoscaler", "minReplicas: 2, scaleTargetRef: {name: web}"))
	first := l.apply(0, "app", "-e", "NOTE=flag")
	l.Contains(first, "serviceaccount/x ignored\n", "Ingress/x is not served", "with -p", "Widget/x is ignored",
		"does not scale web")
	l.lacks(first, "ServiceAccount/x", "drops")
	l.starts("web", "flag", "flag")
	l.Contains(l.Do(0, "apply", "app", "--dry-run"), "this apply drops -e NOTE and --image for base:1",
		"would be restarted: -e NOTE, the content of image base:1", "image base:1 would be pulled")

	var report struct {
		Name, Outcome string
		Items         []struct{ Kind, Outcome string }
	}
	text, err := l.Command("apply", "app", "--image", "*=./fs", "-e", "NOTE=flag", "-o", "json").Output()
	l.Must(err, json.Unmarshal(text, &report))
	l.Equal(report.Name+" "+report.Outcome+" "+report.Items[0].Kind+" "+report.Items[0].Outcome,
		"web unchanged ServiceAccount ignored")
}

func TestNamesResolveWithinEachNamespace(t *testing.T) {
	l := newLab(t)
	var documents []string
	for _, namespace := range []string{"red", "blue"} {
		server := podSpec("web", "mkdir /www; echo "+namespace+" > /www/index.html; httpd -p 8080 -h /www; IDLE", "", "")
		client := "until wget -qO /v/from-" + namespace + " http://web; do sleep 0.05; done"
		for _, text := range []string{
			workload("apps/v1", "Deployment", "web", selecting("web"), server),
			service("web", "ports: [{port: 80, targetPort: 8080}]"),
			job("client", client, ""),
		} {
			documents = append(documents, strings.Replace(text, "metadata: {", "metadata: {namespace: "+namespace+", ", 1))
		}
	}
	l.put("app/deeper/all.yaml", documents...)
	l.Contains(l.apply(125, "app"), "-R also reads the folders in it")
	l.Contains(l.apply(125, "app", "-R", "-n", "red"), `is "blue", but --namespace is "red"`)
	l.Contains(l.apply(0, "app", "-R", "--wait"), "deployment/web.blue created", "deployment/web.red created")
	l.Equal(l.Read("v/from-red")+l.Read("v/from-blue"), "red\nblue\n")
	l.Do(0, "down", "-n", "red")
	l.Equal(l.stored(), "client.blue web.blue")
}

func TestApplicationsOfAnOrdinaryUser(t *testing.T) {
	podtest.RerunAs(t, podtest.Equipped, "TestAFolderIsAppliedAndOnlyWhatChangesIsRestarted",
		"TestNamesResolveWithinEachNamespace", "TestDownKeepsClaimsUnlessAsked", "TestAllRunsInTheForegroundUntilCtrlC")
}
