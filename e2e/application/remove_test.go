package application

import (
	"strings"
	"testing"
)

func TestPruneRemovesOnlyWhatTheSameFolderMade(t *testing.T) {
	l := newLab(t)
	hostPort := "ports: [{containerPort: 80, hostPort: " + l.freePort() + "}]"
	l.put("app/web.yaml", deployment("web", usesSettings))
	l.put("app/settings.yaml", configMap("settings", "one"))
	l.put("app/old.yaml", withClaim(deployment("old", hostPort), "data"), claim("data"), pod("lone", ""), secret("keys", "a"))
	l.put("other/a.yaml", deployment("neighbour", ""))
	l.apply(0, "app", "other", "--wait")
	l.apply(0, "app/web.yaml", "app/settings.yaml", "-n", "staging")
	l.Write("state/claims/v1/default/data/row", "kept")

	// The successor takes over the port.
	l.put("app/old.yaml", deployment("new", hostPort))
	l.Contains(l.apply(125, "app"), "is in use by deployment/old")
	l.Contains(l.apply(0, "app", "--prune", "--dry-run"), "deployment/old would be removed\n",
		"pod/lone would be removed\n", "secret/keys would be removed\n", "persistentvolumeclaim/data would be kept")
	l.Equal(l.stored(), "neighbour old web web.staging pod/lone")
	l.Contains(l.Do(0, "up", "-d", "app", "--image", "*=./fs"), "deployment/old removed\n", "deployment/new created\n")
	l.Equal(l.stored(), "neighbour new web web.staging")
	l.Equal(l.Read("state/claims/v1/default/data/row"), "kept")

	// What would be pruned is not there to be used.
	l.remove("app/settings.yaml")
	l.Contains(l.apply(125, "app", "--prune"), `there is no ConfigMap "settings"`)

	// A workload that has been given the name since is not the one that was applied.
	l.put("app/settings.yaml", configMap("settings", "one"))
	l.remove("app/old.yaml")
	l.put("hand.yaml", deployment("new", ""))
	l.Do(0, "rm", "--force", "new")
	l.Do(0, "run", "-d", "hand.yaml", "--image", "*=./fs")
	l.lacks(l.apply(0, "app", "--prune"), "removed")
	l.Equal(l.stored(), "neighbour new web web.staging")
}

func TestDownKeepsClaimsUnlessAsked(t *testing.T) {
	l := newLab(t)
	templates := selecting("db") + "\n  volumeClaimTemplates: [{metadata: {name: rows}}]"
	set := workload("apps/v1", "StatefulSet", "db", templates, podSpec("db", "IDLE", "", ""))
	l.put("app/a.yaml", strings.Replace(set, "volumeMounts: [", "volumeMounts: [{name: rows, mountPath: /rows}, ", 1),
		withClaim(deployment("web", ""), "uploads"), claim("uploads"), withClaim(pod("reader", ""), "common"))
	l.put("other.yaml", claim("common"), withClaim(job("fill", "true", ""), "foreign"))
	l.apply(0, "other.yaml", "app", "--wait")

	l.Contains(l.Do(0, "down", "app"), "statefulset/db removed\n", "persistentvolumeclaim/rows-db-0 kept")
	l.Equal(l.stored()+": "+l.claims(), "fill: common foreign rows-db-0 uploads")
	l.Contains(l.Do(0, "down", "app", "--volumes"), "persistentvolumeclaim/uploads removed\n",
		"persistentvolumeclaim/common kept, since other files have it too")
	l.Equal(l.claims(), "common foreign")
}

func TestDownStopsLastWhatHoldsData(t *testing.T) {
	l := newLab(t)
	noting := func(manifest, handler string) string { return strings.Replace(manifest, "'exit 0'", handler, 1) }
	l.put("app/a.yaml", noting(withClaim(deployment("db", ""), "rows"), "'echo db >> /v/stops; exit 0'"),
		noting(deployment("web", ""), "'sleep 0.3; echo web >> /v/stops; exit 0'"))
	l.apply(0, "app", "--wait")
	l.Do(0, "down", "app")
	l.Equal(l.Read("v/stops"), "web\ndb\n")
}

func TestAStatefulSetsRetentionPolicyDeletesItsClaims(t *testing.T) {
	l := newLab(t)
	put := func(policy string) {
		spec := selecting("db") + "\n  replicas: 3\n  volumeClaimTemplates: [{metadata: {name: rows}}]" +
			"\n  persistentVolumeClaimRetentionPolicy: {" + policy + "}"
		set := workload("apps/v1", "StatefulSet", "db", spec, podSpec("db", "IDLE", "", ""))
		l.put("db.yaml", strings.Replace(set, "volumeMounts: [", "volumeMounts: [{name: rows, mountPath: /rows}, ", 1))
	}
	put("whenScaled: Retain")
	l.apply(0, "db.yaml", "--wait")
	l.Do(0, "scale", "db", "2", "--wait")
	l.Do(0, "rm", "--force", "db")
	l.Equal(l.claims(), "rows-db-0 rows-db-1 rows-db-2")

	put("whenScaled: Delete, whenDeleted: Delete")
	l.apply(0, "db.yaml", "--wait")
	l.Write("state/claims/v1/default/rows-db-2/row", "kept")
	l.Do(0, "rollout", "restart", "db", "--wait")
	l.Do(0, "down", "db.yaml")
	l.apply(0, "db.yaml", "--wait")
	l.Equal(l.Read("state/claims/v1/default/rows-db-2/row"), "kept")
	l.Do(0, "scale", "db", "2")
	l.Await("the claim to go", func() bool { return l.claims() == "rows-db-0 rows-db-1" })
	l.Do(0, "rm", "--force", "db")
	l.Equal(l.claims(), "")
}
