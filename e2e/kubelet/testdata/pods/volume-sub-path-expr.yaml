# subPathExpr sees the container's variables.
apiVersion: v1
kind: Pod
metadata:
  name: volume-sub-path-expr
  labels: {shard: seven}
spec:
  restartPolicy: Never
  volumes: [{name: v, emptyDir: {}}]
  containers:
  - name: main
    image: localhost/busybox:1
    env:
    - {name: SHARD, valueFrom: {fieldRef: {fieldPath: "metadata.labels['shard']"}}}
    - {name: KIND, value: logs}
    command: [sh, -c, 'touch /logs/today; find /v | sort']
    volumeMounts: [{name: v, mountPath: /v}, {name: v, mountPath: /logs, subPathExpr: $(KIND)/$(SHARD)}]
