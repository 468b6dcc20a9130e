# readOnly belongs to the mount, not to the volume.
apiVersion: v1
kind: Pod
metadata:
  name: volume-read-only
spec:
  restartPolicy: Never
  volumes: [{name: v, emptyDir: {}}]
  containers:
  - name: main
    image: localhost/busybox:1
    command: [sh, -c, 'echo written >/rw/file; cat /ro/file; touch /ro/other']
    volumeMounts: [{name: v, mountPath: /rw}, {name: v, mountPath: /ro, readOnly: true}]
