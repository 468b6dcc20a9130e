# A key that is not optional must exist.
apiVersion: v1
kind: ConfigMap
metadata: {name: sparse}
data: {present: here}
---
apiVersion: v1
kind: Pod
metadata:
  name: stuck-missing-key
spec:
  restartPolicy: Never
  containers:
  - name: main
    image: localhost/busybox:1
    env: [{name: A, valueFrom: {configMapKeyRef: {name: sparse, key: absent}}}]
    command: [echo, unreachable]
