# A container ends with its first process, and takes the rest with it.
apiVersion: v1
kind: Pod
metadata:
  name: exit-leftovers
spec:
  restartPolicy: Never
  shareProcessNamespace: true
  volumes: [{name: v, emptyDir: {}}]
  initContainers:
  - name: leaves
    image: localhost/busybox:1
    command: [sh, -c, 'setsid sleep 600 >/dev/null 2>&1 & echo $! >/v/pid']
    volumeMounts: [{name: v, mountPath: /v}]
  containers:
  - name: looks
    image: localhost/busybox:1
    command: [sh, -c, 'sleep 1; kill -0 $(cat /v/pid) 2>/dev/null && echo alive || echo gone']
    volumeMounts: [{name: v, mountPath: /v}]
