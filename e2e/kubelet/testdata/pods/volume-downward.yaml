# A downwardAPI volume has a read-only file for each item.
apiVersion: v1
kind: Pod
metadata:
  name: volume-downward
  labels: {tier: web, app.test/name: shop}
  annotations: {note: "two\nlines"}
spec:
  restartPolicy: Never
  volumes:
  - name: v
    downwardAPI:
      items:
      - {path: labels, fieldRef: {fieldPath: metadata.labels}}
      - {path: note, fieldRef: {fieldPath: "metadata.annotations['note']"}}
      - {path: pod/namespace, fieldRef: {fieldPath: metadata.namespace}}
      - {path: memory, resourceFieldRef: {containerName: main, resource: limits.memory, divisor: 1Ki}}
  containers:
  - name: main
    image: localhost/busybox:1
    resources: {limits: {memory: 64Mi}}
    command: [sh, -c, 'cd /v; for f in labels note pod/namespace memory; do stat -L -c "%n %a" $f; cat $f; echo "|"; done; touch new']
    volumeMounts: [{name: v, mountPath: /v}]
