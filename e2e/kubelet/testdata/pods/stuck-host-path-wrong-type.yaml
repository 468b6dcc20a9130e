# A hostPath of type File must not be a directory.
apiVersion: v1
kind: Pod
metadata:
  name: stuck-host-path-wrong-type
spec:
  restartPolicy: Never
  volumes: [{name: v, hostPath: {path: /var/opt/host/dir, type: File}}]
  containers:
  - name: main
    image: localhost/busybox:1
    command: [echo, unreachable]
    volumeMounts: [{name: v, mountPath: /v}]
