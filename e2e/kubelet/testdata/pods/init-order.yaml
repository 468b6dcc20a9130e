# Init containers run one at a time, in the manifest's order, before any other.
apiVersion: v1
kind: Pod
metadata:
  name: init-order
spec:
  restartPolicy: Never
  volumes: [{name: v, emptyDir: {}}]
  initContainers:
  - name: zeta
    image: localhost/busybox:1
    command: [sh, -c, 'sleep 0.5; echo zeta >>/v/order; echo first']
    volumeMounts: [{name: v, mountPath: /v}]
  - name: alpha
    image: localhost/busybox:1
    command: [sh, -c, 'echo alpha >>/v/order; echo second >&2']
    volumeMounts: [{name: v, mountPath: /v}]
  containers:
  - name: main
    image: localhost/busybox:1
    command: [cat, /v/order]
    volumeMounts: [{name: v, mountPath: /v}]
