# An emptyDir is open to every user, and shared; the rest of each root is private.
apiVersion: v1
kind: Pod
metadata:
  name: volume-empty-dir
spec:
  restartPolicy: Never
  volumes: [{name: v, emptyDir: {}}]
  initContainers:
  - name: writer
    image: localhost/busybox:1
    securityContext: {runAsUser: 1000}
    command: [sh, -c, 'echo shared >/v/file; touch /tmp/private']
    volumeMounts: [{name: v, mountPath: /v}]
  containers:
  - name: reader
    image: localhost/busybox:1
    command: [sh, -c, 'stat -c "%n %a %u:%g" /deep/er /deep/er/file; cat /deep/er/file; ls /tmp']
    volumeMounts: [{name: v, mountPath: /deep/er}]
