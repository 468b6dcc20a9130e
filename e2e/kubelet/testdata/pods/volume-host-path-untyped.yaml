# A hostPath with no type that is missing becomes a directory.
apiVersion: v1
kind: Pod
metadata:
  name: volume-host-path-untyped
spec:
  restartPolicy: Never
  volumes: [{name: v, hostPath: {path: /var/opt/host/untyped}}]
  containers:
  - name: main
    image: localhost/busybox:1
    command: [stat, -c, '%F %a', /v]
    volumeMounts: [{name: v, mountPath: /v}]
