# A program in a volume can be run.
apiVersion: v1
kind: Pod
metadata:
  name: volume-executable
spec:
  restartPolicy: Never
  volumes: [{name: disk, emptyDir: {}}, {name: memory, emptyDir: {medium: Memory}}]
  initContainers:
  - name: install
    image: localhost/busybox:1
    command: [sh, -c, 'cp /bin/busybox /disk/echo; cp /bin/busybox /memory/echo']
    volumeMounts: &mounts [{name: disk, mountPath: /disk}, {name: memory, mountPath: /memory}]
  containers:
  - name: disk
    image: localhost/busybox:1
    command: [/disk/echo, from disk]
    volumeMounts: *mounts
  - name: memory
    image: localhost/busybox:1
    command: [/memory/echo, from memory]
    volumeMounts: *mounts
